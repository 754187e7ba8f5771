"""The oracle against brute force, on overlapping calls to a register."""

from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aftercrash import Action, Model, Outcome, Rule
from aftercrash.errors import Unavailable
from aftercrash.oracle.oracle import Oracle
from aftercrash.traces.failure import Violated

RULE = Rule("a rule")


class Register(Model):
    def initial(self):
        return 0

    def actions(self, state):
        return ()

    def step(self, state, request):
        yield Outcome(request["value"] if request.verb == "swap" else state, state, RULE)

    def view(self, state):
        return state


@st.composite
def histories(draw):
    """Calls as (request, reply or None if it was never heard, start, end)."""
    count = draw(st.integers(1, 4))
    times = draw(st.permutations(range(2 * count)))
    values = st.integers(0, 2)
    requests = st.one_of(st.just(Action("read")), values.map(lambda value: Action("swap", value=value)))
    return [
        (draw(requests), draw(st.none() | values), *sorted(times[2 * n : 2 * n + 2])) for n in range(count)
    ]


def brute_force(calls):
    """Every final state of an order that respects real time, where a call that was never heard may be left out."""
    finals = set()
    for order in (each for size in range(len(calls) + 1) for each in permutations(calls, size)):
        complete = all(call in order for call in calls if call[1] is not None)
        timely = not any(late[3] < early[2] for n, early in enumerate(order) for late in order[n + 1 :])
        state, agrees = 0, True
        for request, reply, _, _ in order:
            agrees &= reply in (None, state)
            state = request.get("value", state)
        if complete and timely and agrees:
            finals.add(state)
    return finals


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(histories())
def test_it_keeps_exactly_the_linearizable_states(calls):
    oracle = Oracle(Register())
    try:
        for time, number in sorted((time, number) for number, call in enumerate(calls) for time in call[2:]):
            request, reply, start, _ = calls[number]
            if time == start:
                oracle.invoke(number, request)
            elif reply is None:
                oracle.abandon([number])
            else:
                oracle.respond(number, request.verb, reply)
        states = set(oracle.states())
    except Violated:
        states = set()
    assert states == brute_force(calls)


class Steps(Register):
    def step(self, state, request):
        yield Outcome(state + 1, "done", RULE, then=request if state < 2 else None)


@pytest.mark.parametrize(("stored", "allowed"), [(0, True), (2, True), (3, True), (4, False)])
def test_a_crash_leaves_any_prefix_of_an_action(stored, allowed):
    oracle = Oracle(Steps())
    oracle.invoke(1, Action("climb"))
    oracle.abandon([1])
    if allowed:
        oracle.readback(stored, RULE, "climb")
        assert oracle.states() == [stored]
    else:
        with pytest.raises(Violated):
            oracle.readback(stored, RULE, "climb")


class Expiring(Register):
    def step(self, state, request):
        _, expired = state
        yield Outcome(state, "refused", RULE) if expired else Outcome((1, False), "ok", RULE)

    def initial(self):
        return (0, False)

    def view(self, state):
        return state[0]


@pytest.mark.parametrize("promised", [False, True])
def test_a_held_call_may_have_decided_unless_it_is_promised_not_to(promised):
    oracle = Oracle(Expiring())
    oracle.invoke(1, Action("write"))
    if promised:
        oracle.hold_back([1])
    oracle.readback(0, RULE, "write", running=[1])
    oracle.change(lambda state: (state[0], True))
    oracle.readback(0, RULE, "clock", running=[1])
    oracle.release([1])
    if promised:
        with pytest.raises(Violated):
            oracle.respond(1, "write", "ok")
    else:
        assert oracle.respond(1, "write", "ok") == RULE


def test_endless_background_steps_meet_a_limit():
    class Endless(Register):
        def background(self, state):
            return [state + 1]

    with pytest.raises(Unavailable, match="model states are possible at once"):
        Oracle(Endless()).readback(0, RULE, "read")
