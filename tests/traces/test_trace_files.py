import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aftercrash import Action
from aftercrash.errors import HarnessError
from aftercrash.traces.counterexample import Counterexample, read
from aftercrash.traces.failure import Failure, Sighting
from aftercrash.traces.trace import FORMS, RESTART, RETRY, Fault, Point, Step, Trace, clock

SEEDED = settings(derandomize=True, max_examples=100, deadline=None, database=None)
words = st.from_regex(r"[a-z]{1,5}", fullmatch=True).filter(lambda word: word != "clock")
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(), lambda inner: st.tuples(inner, inner), max_leaves=4
)
actions = st.builds(
    lambda verb, actor, args: Action(verb, actor, **args),
    words,
    words,
    st.dictionaries(words, values, max_size=3),
)
forms = st.sampled_from([(kind, how) for kind, hows in FORMS.items() for how in hows])
points = st.builds(Point, st.just("write"), st.text(), st.integers(1, 9))
faults = st.builds(lambda form, at, after: Fault(form[0], at, form[1], after), forms, points, st.text())
steps = st.builds(Step, actions, st.none() | faults) | st.sampled_from(
    [RESTART, RETRY, clock("x", "at")]
).map(Step)
GOOD = {
    "format": 1,
    "scenario": "s",
    "backend": "file",
    "steps": [{"actor": "é", "do": "add", "with": {"n": [1]}}],
}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("my traces é") / "trace.json"


@SEEDED
@given(st.lists(actions, max_size=2), st.lists(steps, max_size=4))
def test_a_trace_survives_its_file(file, setup, steps):
    trace = Trace(tuple(setup), tuple(steps))
    saved = Counterexample.of(
        Sighting(trace, Failure("p", "a", ("w",), "", ""), (), (), False), "s", "file", "1"
    )
    file.write_text(saved.text(), encoding="utf-8")
    assert read(file) == saved and read(file).trace() == trace


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(file, encoding):
    file.write_text(
        json.dumps(GOOD, indent=2, sort_keys=True, ensure_ascii=False), encoding=encoding, newline="\r\n"
    )
    assert read(file).trace() == Trace((), (Step(Action("add", "é", n=(1,))),))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        (" " * 2_000_000, "over the limit"),
        (json.dumps(GOOD | {"format": 2, "novel": 1}), "upgrade aftercrash"),
        (json.dumps(GOOD | {"stepz": []}), "stepz"),
        (json.dumps(GOOD | {"steps": GOOD["steps"] * 1001}), "at most 1000"),
        (json.dumps(GOOD | {"steps": [{"do": "add"}]}), "needs an `actor`"),
        (json.dumps(GOOD | {"steps": [{"do": "clock"}]}), "clock needs"),
        (json.dumps(GOOD | {"steps": [{"do": "clock", "with": {"seconds": 10**12}}]}), "clock needs"),
        (json.dumps(GOOD | {"setup": [{"do": "retry", "fault": {"kind": "crash"}}]}), "not in `setup`"),
        (json.dumps(GOOD | {"steps": [{"do": "__init__", "actor": "a"}]}), "steps.0.do"),
        (
            json.dumps(GOOD | {"steps": [{"do": "retry", "fault": {"kind": "crash", "how": "x"}}]}),
            "`how` of crash",
        ),
        (json.dumps(GOOD).replace("[1]", "[" * 20 + "]" * 20), "at most 16 deep"),
    ],
    ids=lambda value: value[:24],
)
def test_a_broken_file_names_its_cause(file, text, cause):
    file.write_text(text)
    with pytest.raises(HarnessError, match=cause):
        read(file)


anything = st.recursive(
    st.none() | st.integers() | st.sampled_from(["clock", "at", "crash", ""]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["to", "deadline", "seconds", "kind"]), inner)
    ),
    max_leaves=5,
)


@SEEDED
@given(
    st.fixed_dictionaries(
        {"do": st.sampled_from(["clock", "retry"]) | anything}, optional={"with": anything, "fault": anything}
    )
)
def test_any_step_is_read_or_refused_with_a_message(file, step):
    file.write_text(json.dumps(GOOD | {"steps": [step]}))
    try:
        assert len(read(file).trace().steps) == 1
    except HarnessError as error:
        assert "steps.0" in str(error)
