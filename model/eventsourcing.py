"""An event store: `RunState` for an aggregate's versions, beside `Events` for the log and its follower.

The two share nothing, so a trace keeps to the one that it began with.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from aftercrash import Action, Eventually, Model, Outcome, Rule, Transition
from aftercrash.model.runstore.events import CATCH_UP, DELIVERED, IMMUTABLE, ONCE, TOGETHER, Events
from aftercrash.model.runstore.state import ADVANCES, CONFLICT, CURRENT, ONE_WINS, REPEATED, RunState

PARTS: dict[str, Model[Any]] = {
    "run": RunState(repeat="refused", receipts=False, unseen_revisions=False),
    "log": Events(repeat="refused", fields=("id", "type", "producer", "occurred_at"), retention=False),
}

TWIN = Rule(
    "a follower is refused an event that its twin has recorded meanwhile",
    "eventsourcing, Persistence: tracking recorders",
    needs_overlap=True,
)


class State(NamedTuple):
    run: Any
    log: Any


def _part(action: Action) -> str:
    return "run" if action.verb in ("update", "read") else "log"


def _sometimes(part: str, met: Callable[[Transition[Any]], bool]) -> Callable[[Transition[Any]], bool]:
    return lambda step: (
        _part(step.action) == part
        and met(step._replace(before=getattr(step.before, part), after=getattr(step.after, part)))
    )


def _of(part: str, holds: Callable[[Any], bool]) -> Callable[[State], bool]:
    return lambda state: holds(getattr(state, part))


class EventLog(Model[State]):
    bounds = "2 writers, 3 versions of an aggregate, 3 events, 2 copies of one follower"
    rules = (ADVANCES, ONE_WINS, REPEATED, CURRENT, TOGETHER, ONCE, IMMUTABLE, CATCH_UP, DELIVERED, TWIN)
    leaves_out = ("subscriptions and runners", "encryption and upcasting", "dynamic consistency boundaries")
    always = {name: _of(part, holds) for part, model in PARTS.items() for name, holds in model.always.items()}
    sometimes = {
        name: _sometimes(part, met) for part, model in PARTS.items() for name, met in model.sometimes.items()
    }
    eventually = {
        name: Eventually(_of(part, promise.done), promise.assuming)
        for part, model in PARTS.items()
        for name, promise in model.eventually.items()
    }

    def initial(self) -> State:
        return State(*(model.initial() for model in PARTS.values()))

    def actions(self, state: State) -> Iterator[Action]:
        if not state.log.events:
            yield from PARTS["run"].actions(state.run)
        if not state.run:
            yield from PARTS["log"].actions(state.log)
            yield Action("publish", "a")

    def bind(self, state: State, action: Action) -> Action | None:
        return PARTS[_part(action)].bind(getattr(state, _part(action)), action)

    def step(self, state: State, request: Action) -> Iterator[Outcome[State]]:
        part = _part(request)
        for outcome in PARTS[part].step(getattr(state, part), request):
            # An empty pattern would fit a conflict too.
            reply = {"ok": True} if outcome.reply == {} else outcome.reply
            yield outcome._replace(state=state._replace(**{part: outcome.state}), reply=reply)
        # Only a follower that has found something to copy can lose it to the other.
        if request.verb == "publish" and "owed" in request.args and state.log.consumed:
            yield Outcome(state, CONFLICT, TWIN)

    def view(self, state: State) -> Any:
        return {part: model.view(getattr(state, part)) for part, model in PARTS.items()}

    def fails_closed(self, state: State, request: Action, reply: Any) -> bool:
        # The library repeats a save whose connection broke, and the repeat conflicts with the first if that was stored.
        return bool(reply == CONFLICT)

    def recover(self, state: State) -> Action | None:
        return PARTS["run"].recover(state.run) or PARTS["log"].recover(state.log)
