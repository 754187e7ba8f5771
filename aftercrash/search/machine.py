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
from aftercrash.search.walk import Choice, Walk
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
_DIGIT = st.integers(0, 99)
NUMBER = st.builds(lambda low, high: 100 * high + low, _DIGIT, _DIGIT)
CHOICE = st.builds(Choice, NUMBER, NUMBER, NUMBER)
MOST_CALM = 3


class Machine(RuleBasedStateMachine):
    """A subclass says where its walks run, and what becomes of a failure."""

    def __init__(self) -> None:
        super().__init__()
        self._walk: Walk | None = None
        self._start = self._calm = 0

    def open_walk(self, start: int, calm: int) -> Walk:
        raise NotImplementedError

    def move(self, how: Callable[[Walk], object]) -> None:
        """Do what a rule asks for."""
        raise NotImplementedError

    @property
    def walk(self) -> Walk:
        # Hypothesis begins with an example of no steps, which should cost the target nothing.
        self._walk = self._walk or self.open_walk(self._start, self._calm)
        return self._walk

    @initialize(start=NUMBER, calm=st.integers(0, MOST_CALM))
    def begin(self, start: int, calm: int) -> None:
        self._start, self._calm = start, calm

    @rule(choice=CHOICE)
    def any_action(self, choice: Choice) -> None:
        self.move(lambda walk: walk.act(choice))


M = TypeVar("M", bound=Machine)


def with_rules(base: type[M], model: Model[Any], verbs: Iterable[str], faults: Collection[str]) -> type[M]:
    """A machine with a rule for each verb and each fault. `clock` is a verb if the model has deadlines."""
    rules = {f"do_{verb}": _verb_rule(verb, _strategies(model, verb)) for verb in (*verbs, *model.strategies)}
    names = {
        CRASH: "crash",
        LOST_RESPONSE: "lose_response",
        PAUSE: "hold",
        IO_ERROR: "fail_io",
        POWER_LOSS: "lose_power",
    }
    rules |= {name: _fault_rule(kind) for kind, name in names.items() if kind in faults}
    if set(faults) & set(names) - {PAUSE}:
        rules["retry"] = _engine_rule(RETRY)
    if CRASH in faults:
        rules["restart"] = _engine_rule(RESTART)
    if PAUSE in faults:
        rules["go_on"] = _engine_rule(CONTINUE)
    members = {}
    for name, (function, arguments) in rules.items():
        function.__name__ = function.__qualname__ = name
        members[name] = rule(choice=CHOICE, **arguments)(function)
    return type(base.__name__, (base,), members)


Rule = tuple[Callable[..., None], dict[str, Any]]
"""A function, and what it draws besides its choice."""


def _verb_rule(verb: str, strategies: Mapping[str, st.SearchStrategy[Any]]) -> Rule:
    def plain(self: Machine, choice: Choice) -> None:
        self.move(lambda walk: walk.act(choice, verb))

    def drawing(self: Machine, choice: Choice, values: dict[str, Any]) -> None:
        # The values stay for later steps of this verb, so that faults meet them too.
        self.move(lambda walk: walk.drawn.update({verb: values if choice.point % 4 else {}}))
        plain(self, choice)

    return (drawing, {"values": st.fixed_dictionaries(dict(strategies))}) if strategies else (plain, {})


def _fault_rule(kind: str) -> Rule:
    def inject(self: Machine, choice: Choice) -> None:
        self.move(lambda walk: walk.act(choice, fault=kind))

    return inject, {}


def _engine_rule(action: Action) -> Rule:
    def take(self: Machine, choice: Choice) -> None:
        self.move(lambda walk: walk.engine_step(action, choice))

    return take, {}


def _strategies(model: Model[Any], verb: str) -> Mapping[str, st.SearchStrategy[Any]]:
    given = model.strategies.get(verb, {})
    if not isinstance(given, Mapping) or not all(
        isinstance(each, st.SearchStrategy) for each in given.values()
    ):
        raise HarnessError(
            f'Model.strategies[{verb!r}] is not a strategy for each argument; write {{"name": st.text()}}'
        )
    return given
