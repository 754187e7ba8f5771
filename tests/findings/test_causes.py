"""One cause is one finding, and two causes are two."""

from random import Random

from toys import search
from toys.till import REFUSED, till_fixture  # noqa: F401

from aftercrash.findings.causes import grouped
from aftercrash.findings.finding import Finding
from aftercrash.traces.counterexample import Counterexample, Signature

WHOLE = "an interrupted step is whole or absent"


def finding(name, verb, wrong="w", *faults, **fields):
    failure = Signature(property=name, action=verb, wrong=(wrong,), faults=faults)
    saved = Counterexample(format=1, scenario="s", backend="file", failure=failure, steps=())
    usual = {"known": False, "steps": 1, "reduced_from": 1, "minimal": True, "reproduced": (3, 3)}
    return Finding(property=name, expected="", got="", timeline=[], counterexample=saved, **usual | fields)


FINDINGS = [
    finding("a rule", "put"),
    finding("a rule", "get"),
    finding("a rule", "get", "x", known=True, recorded_as="old"),
    finding("a rule", "get", "y", change="introduced"),
    finding(WHOLE, "put", "w", "crash in put, after write a"),
    finding(WHOLE, "put", "w", "crash in put, after write b"),
    finding("another rule", "get", "w", "crash in put, after write b"),
    finding(WHOLE, "put", "w", "crash in delete, after write a"),
    finding(WHOLE, "put", "x", "crash in put, after write c"),
]


def test_symptoms_are_listed_under_their_cause():
    sizes = [
        (each.signature().faults, each.signature().wrong, len(each.symptoms)) for each in grouped(FINDINGS)
    ]
    assert sorted(sizes) == [
        ((), ("w",), 1),
        ((), ("x",), 0),
        ((), ("y",), 0),
        (("crash in delete, after write a",), ("w",), 0),
        (("crash in put, after write a",), ("w",), 2),
        (("crash in put, after write c",), ("x",), 0),
    ]


def test_shards_give_the_groups_of_a_whole_run():
    for seed in range(50):
        mixed = Random(seed).sample(FINDINGS, len(FINDINGS))
        assert grouped([*grouped(mixed[:4]), *grouped(mixed[3:])]) == grouped(FINDINGS)


def test_a_half_done_step_is_one_finding_whether_a_crash_or_a_hold_shows_it():
    crash, hold = (finding(WHOLE, "put", "w", f"{kind} in put, after write a") for kind in ("crash", "pause"))
    assert len(grouped([crash, hold])) == 1
    assert len(grouped([crash, finding(WHOLE, "get", "w", "pause in get, after write a")])) == 2


def test_a_crash_in_one_verb_does_not_hide_one_in_another():
    findings = search("desk.tears-notes+tears-loans").findings
    assert sorted(each.signature().fired()[0].verb for each in findings) == ["lend", "write"]


def test_a_symptom_is_shown_with_its_steps(till):
    till.copy(".", ('return {"ok": False}', 'return {"ok": 1 if books["sold"] else None}'))
    ran = till("run", "--out", "out")
    [found] = till.report()["results"][0]["findings"]
    assert (found["property"], len(found["symptoms"]), len(found["counterexample"]["also"])) == (
        REFUSED,
        1,
        1,
    )
    assert "sell(item=jam)" in ran.text.partition("also:")[2]
