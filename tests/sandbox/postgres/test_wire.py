from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aftercrash.sandbox.postgres.wire import FLUSH, Wire, summary


def message(tag, body=b""):
    return tag + (len(body) + 4).to_bytes(4) + body


def extended(sql):
    return (
        message(b"P", b"\0" + sql + b"\0\0\0")
        + message(b"B", b"\0\0\0\0\0\0\0\0")
        + message(b"E", b"\0\0\0\0\0")
    )


SESSION = (
    message(b"", b"\0\3\0\0user\0me\0\0")
    + message(b"Q", b"BEGIN\0")
    + extended(b"UPDATE jobs SET note = 'COMMIT'")
    + extended(b"COMMIT")
    + message(b"S")
    + message(b"X")
)
DONE = {"execute": message(b"C", b"OK\0"), "query": message(b"Z", b"I"), "end": message(b"Z", b"I")}
SEEDED = settings(derandomize=True, max_examples=200, deadline=None, database=None)


@SEEDED
@given(st.sets(st.integers(0, len(SESSION))))
def test_any_split_gives_the_same_bytes_and_points(cuts):
    wire, passed, points = Wire(), b"", []
    for start, end in pairwise(sorted({0, *cuts, len(SESSION)})):
        wire.sent(SESSION[start:end])
        while True:
            data, point = wire.release()
            passed += data
            if not point:
                break
            points.append(point)
            passed += wire.pass_point()
            for byte in DONE[point[0]]:
                assert wire.busy
                wire.received(bytes([byte]))
    assert passed.replace(FLUSH, b"") == SESSION
    assert points == [
        ("query", "BEGIN"),
        ("execute", "UPDATE jobs"),
        ("execute", "COMMIT of UPDATE jobs"),
        ("end", "COMMIT of UPDATE jobs"),
    ]


def test_after_an_error_nothing_is_awaited_until_sync():
    wire = Wire()
    wire.sent(SESSION[: SESSION.index(b"Q")] + extended(b"bad") + extended(b"skipped"))
    wire.release(), wire.pass_point(), wire.received(message(b"E", b"\0"))
    wire.release(), wire.pass_point()
    assert not wire.busy


@SEEDED
@given(st.binary(max_size=200), st.binary(max_size=200))
def test_noise_is_passed_on_in_order(sent, received):
    wire, start = Wire(), SESSION[: SESSION.index(b"Q")]
    wire.sent(start + sent)
    wire.received(received)
    assert (start + sent).startswith(wire.release()[0])


@pytest.mark.parametrize(
    ("sql", "name"),
    [
        (b' -- why\n insert INTO "app"."jobs" VALUES (1)', "INSERT app.jobs"),
        (b"SELECT app.claim($1)", "SELECT app.claim"),
        (b"SELECT count(*) FROM jobs", "SELECT jobs"),
        (b"\xff", ""),
    ],
)
def test_a_statement_is_named_by_its_verb_and_subject(sql, name):
    assert summary(sql) == name
