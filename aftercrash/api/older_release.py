"""A model as it applies to a release that is older than some of its rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

from aftercrash.api.contract import Action, Model, Outcome, Rule
from aftercrash.api.patterns import ANY


class State(Enum):
    UNKNOWN = "not promised by this release"


UNKNOWN = State.UNKNOWN
"""The state once such a rule has decided a step. Nothing says what the release does from there."""
UNPROMISED = Outcome(UNKNOWN, ANY, Rule("a release is not held to a later rule", left_open=True))


@dataclass(frozen=True)
class OlderRelease(Model[Any]):
    model: Model[Any]
    later: tuple[Rule, ...]

    def __post_init__(self) -> None:
        model = self.model
        omitted = [
            f"all that follows from {rule.name!r}, which holds from {rule.since}" for rule in self.later
        ]
        members = {
            "bounds": model.bounds,
            "leaves_out": (*model.leaves_out, *omitted),
            "rules": [rule for rule in model.rules if rule not in self.later],
            "interchangeable": model.interchangeable,
            "recovery_steps": model.recovery_steps,
            "strategies": model.strategies,
            "always": {name: _or_unknown(holds) for name, holds in model.always.items()},
            "sometimes": {name: _if_known(met) for name, met in model.sometimes.items()},
            "eventually": {
                name: each._replace(done=_or_unknown(each.done)) for name, each in model.eventually.items()
            },
        }
        vars(self).update(members)

    def initial(self) -> Any:
        return self.model.initial()

    def actions(self, state: Any) -> Iterable[Action]:
        return () if state is UNKNOWN else self.model.actions(state)

    def step(self, state: Any, request: Action) -> Iterable[Outcome[Any]]:
        if state is UNKNOWN:
            return [UNPROMISED]
        return [self._promised(outcome) for outcome in self.model.step(state, request)]

    def _promised(self, outcome: Outcome[Any]) -> Outcome[Any]:
        rule = outcome.rule
        if rule not in self.later:
            return outcome
        # What was allowed only under a fault or an overlap excuses nothing without one.
        excuse = UNPROMISED.rule._replace(needs_fault=rule.needs_fault, needs_overlap=rule.needs_overlap)
        return UNPROMISED._replace(rule=excuse)

    def view(self, state: Any) -> Any:
        return ANY if state is UNKNOWN else self.model.view(state)

    def bind(self, state: Any, action: Action) -> Action | None:
        return None if state is UNKNOWN else self.model.bind(state, action)

    def background(self, state: Any) -> Iterable[Any]:
        return () if state is UNKNOWN else self.model.background(state)

    def deadlines(self, state: Any) -> Mapping[str, int]:
        return {} if state is UNKNOWN else self.model.deadlines(state)

    def elapse(self, state: Any, seconds: int) -> Any:
        return state if state is UNKNOWN else self.model.elapse(state, seconds)

    def crashed(self, state: Any, actor: str | None) -> Any:
        return state if state is UNKNOWN else self.model.crashed(state, actor)

    def abandoned(self, state: Any, step: Action) -> Iterable[Any]:
        return (state,) if state is UNKNOWN else self.model.abandoned(state, step)

    def unsure(self, request: Action, reply: Any) -> bool:
        return self.model.unsure(request, reply)

    def fails_closed(self, state: Any, request: Action, reply: Any) -> bool:
        return state is UNKNOWN or self.model.fails_closed(state, request, reply)

    def retry(self, state: Any, request: Action) -> Action | None:
        return None if state is UNKNOWN else self.model.retry(state, request)

    def recover(self, state: Any) -> Action | None:
        return None if state is UNKNOWN else self.model.recover(state)


def as_declared(model: Model[Any]) -> Model[Any]:
    """The model that its author wrote."""
    return model.model if isinstance(model, OlderRelease) else model


def _or_unknown(holds: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda state: state is UNKNOWN or holds(state)


def _if_known(met: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda transition: transition.after is not UNKNOWN and met(transition)
