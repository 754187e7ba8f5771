"""An action that is written as a generator is judged, planned and checked as any `then` chain is."""

import re
from functools import partial
from pathlib import Path

import pytest
from toys.chains import endings, usual_steps

from aftercrash import Action, Continue, Model, Outcome, Start, in_steps
from aftercrash.api import sequence
from aftercrash.errors import HarnessError
from aftercrash.oracle.checker import Checker
from aftercrash.oracle.oracle import Oracle
from aftercrash.oracle.space import ends
from aftercrash.traces.failure import SERIAL, Violated

MANUAL = Path(__file__).parents[2] / "docs/api.md"
ADD = Action("add")


def documented_counter():
    code = re.search(r"### Actions of several steps.*?```python\n(.*?)```", MANUAL.read_text(), re.S)[1]
    names = {}
    exec(code, names)
    return names["Counter"]()


COUNTER = documented_counter()


def test_each_step_is_one_outcome_and_any_step_may_end_the_action():
    steps = list(usual_steps(COUNTER, 1, ADD))
    assert [(each.state, each.reply) for each in steps] == [(1, None), (2, {"count": 2})]
    assert (steps[0].then.verb, steps[0].then.before) == ("add", "write")
    assert [each.reply for each in endings(COUNTER, 3, ADD)] == [{"error": "full"}]
    assert [end.state for end in ends(COUNTER, 0, ADD)] == [1]


def test_a_rival_acts_between_steps_and_the_sequence_keeps_what_it_learned():
    def race(stored):
        oracle = Oracle(COUNTER)
        oracle.invoke(1, ADD)
        oracle.invoke(2, ADD.but(None, "b"))
        oracle.respond(1, "add", {"count": 1})
        oracle.respond(2, "add", {"count": 1})
        oracle.readback(stored, SERIAL, "add")

    race(1)
    with pytest.raises(Violated):
        race(2)


def test_calls_that_have_learned_the_same_are_equal_and_others_are_not():
    [first] = COUNTER.step(1, ADD)
    sequence._start.cache_clear()
    sequence._advance.cache_clear()
    [same], [other] = COUNTER.step(1, ADD), COUNTER.step(2, ADD)
    assert first.then is not same.then and len({first.then, same.then, other.then, ADD}) == 3


class Scripted(Model):
    def __init__(self, steps):
        self.steps = steps

    def initial(self):
        return ()

    def actions(self, state):
        return [] if state else [ADD]

    def step(self, state, request):
        return in_steps(self.steps, state, request)

    def view(self, state):
        return state


def toss(state):
    return [Continue((*state, "tossed"), side) for side in ("heads", "tails")]


def note(side, state):
    return [Outcome((*state, side))]


def test_every_branch_goes_on_by_itself_and_a_crash_leaves_any_prefix():
    def steps(request):
        side = yield toss
        yield partial(note, side)

    checker = Checker(Scripted(steps), ["crash"], 1)
    checker.explore([Start()], 2, 100, further=False)
    assert set(checker.parents) == {(), ("tossed",), ("tossed", "heads"), ("tossed", "tails")}


def runs_out(request):
    yield toss


def yields_an_outcome(request):
    yield Outcome(())


def learns_a_list(request):
    yield lambda state: [Continue(state, [])]


def never_ends(request):
    while True:
        yield lambda state: [Continue(state)]


@pytest.mark.parametrize(
    ("steps", "advice"),
    [
        (runs_out, "its last step must give Outcome"),
        (yields_an_outcome, "yield a function of the state"),
        (learns_a_list, "not hashable"),
        (never_ends, "does not end"),
    ],
)
def test_a_mistake_in_a_sequence_is_explained(steps, advice):
    with pytest.raises(HarnessError, match=advice):
        ends(Scripted(steps), (), ADD)


def test_one_and_true_are_different_requests():
    def echo(request):
        yield lambda state: [Outcome(state, request["value"])]

    replies = [in_steps(echo, 0, Action("echo", value=value))[0].reply for value in (True, 1)]
    assert list(map(type, replies)) == [bool, int]
