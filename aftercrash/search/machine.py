"""The Hypothesis state machine, whose rules call the live target.

Every rule is always enabled and draws values of a fixed shape. So what Hypothesis draws never depends on what
the target did, and a flaky target can't make the draws flaky.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from aftercrash.api.contract import Action, Model
from aftercrash.errors import HarnessError
from aftercrash.search.walk import Choice, Drawn, Walk
from aftercrash.traces.trace import (
    CONTINUE,
    CRASH,
    IO_ERROR,
    LOST_RESPONSE,
    PAUSE,
    POWER_LOSS,
    RESTART,
    RETRY,
)

# Hypothesis mixes the constants of loaded modules into its integers, except those under 100.
# Built from such digits, a number depends on the seed alone.
SMALL = st.integers(0, 99)
LARGE = st.builds(lambda low, high: 100 * high + low, SMALL, SMALL)
MOSTLY = st.integers(0, 3).map(bool)
CHOICE = st.builds(
    Choice,
    state=SMALL,
    kind=SMALL,
    action=LARGE,
    point=LARGE,
    form=SMALL,
    changes_state=MOSTLY,
    new_kind=st.booleans(),
    after_a_write=st.booleans(),
    uses_drawn=MOSTLY,
)
FAULT_RULES = {
    CRASH: "crash",
    LOST_RESPONSE: "lose_response",
    PAUSE: "hold",
    IO_ERROR: "fail_io",
    POWER_LOSS: "lose_power",
}


class Machine(RuleBasedStateMachine):
    """A subclass says where its walks run, and what becomes of a failure."""

    def __init__(self) -> None:
        super().__init__()
        self._walk: Walk | None = None
        self._opening = (0, 0, 0)

    def open_walk(self, start: int, calm: int, due: int) -> Walk:
        """A walk whose `Aim` is picked by these numbers."""
        raise NotImplementedError

    def move(self, how: Callable[[Walk], object]) -> None:
        """Do what a rule asks for."""
        raise NotImplementedError

    @property
    def walk(self) -> Walk:
        # Hypothesis begins with an example of no steps, which should cost the target nothing.
        self._walk = self._walk or self.open_walk(*self._opening)
        return self._walk

    @initialize(start=SMALL, calm=SMALL, due=SMALL)
    def begin(self, start: int, calm: int, due: int) -> None:
        self._opening = (start, calm, due)


M = TypeVar("M", bound=Machine)


def with_rules(base: type[M], model: Model[Any], verbs: Iterable[str], faults: Collection[str]) -> type[M]:
    """A machine with a rule for each verb and each fault. `clock` is a verb if the model has deadlines."""
    strategies = {verb: _for_arguments(verb, given) for verb, given in model.strategies.items()}
    rules = {"any_action": _acting("any_action", {})}
    for verb in (*verbs, *strategies):
        own = {verb: strategies[verb]} if verb in strategies else {}
        rules[f"do_{verb}"] = _acting(f"do_{verb}", own, verb=verb)
    for kind, name in FAULT_RULES.items():
        if kind in faults:
            rules[name] = _acting(name, strategies, fault=kind)
    if set(faults) & (FAULT_RULES.keys() - {PAUSE}):
        rules["retry"] = _engine_rule("retry", RETRY)
    if CRASH in faults:
        rules["restart"] = _engine_rule("restart", RESTART)
    if PAUSE in faults:
        rules["go_on"] = _engine_rule("go_on", CONTINUE)
    return type(base.__name__, (base,), rules)


def _acting(
    name: str, strategies: dict[str, st.SearchStrategy[Any]], verb: str = "", fault: str = ""
) -> Callable[..., None]:
    def act(self: Machine, choice: Choice, drawn: Drawn) -> None:
        self.move(lambda walk: walk.act(choice, drawn, verb, fault))

    act.__name__ = act.__qualname__ = name
    return rule(choice=CHOICE, drawn=st.fixed_dictionaries(strategies))(act)


def _engine_rule(name: str, action: Action) -> Callable[..., None]:
    def take(self: Machine, choice: Choice) -> None:
        self.move(lambda walk: walk.engine_step(action, choice))

    take.__name__ = take.__qualname__ = name
    return rule(choice=CHOICE)(take)


def _for_arguments(verb: str, given: Mapping[str, Any]) -> st.SearchStrategy[Any]:
    if not all(isinstance(each, st.SearchStrategy) for each in given.values()):
        raise HarnessError(f"Model.strategies[{verb!r}] holds something that is no Hypothesis strategy")
    return st.fixed_dictionaries(dict(given))
