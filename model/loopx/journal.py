"""A run's state and its events in one journal: each update is a compare-and-swap, an event and a receipt.

The verbs are those of `RunState`, and `catch_up` of `Events`. An event's id is its operation, and its type
is the new status. The readback is that of `RunState`, with "events".
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from aftercrash import Action, Outcome, Rule
from aftercrash.model.runstore.events import CATCH_UP, Event, Events, Stream
from aftercrash.model.runstore.state import History, RunState

DEFINITE = Rule(
    "a commit that answers failed has written nothing",
    "LoopX's authority_store.ts: the guarantee explicit_ambiguous_commit",
    claim="recovery basis",
    needs_fault=True,
)

_EVENTS = Events(fields=("id", "sequence", "type"), outbox=False, retention=False)


@dataclass(frozen=True)
class Journal(RunState):
    leaves_out = (*RunState.leaves_out, "an outbox", "retention")  # type: ignore[assignment]
    rules = (*RunState.rules, CATCH_UP, DEFINITE)  # type: ignore[assignment]
    recovery_steps = 2
    sometimes = {**RunState.sometimes, **_EVENTS.sometimes}

    def actions(self, state: History) -> Iterator[Action]:
        yield from super().actions(state)
        yield from (action for action in _EVENTS.actions(_stream(state)) if action.verb == "catch_up")

    def bind(self, state: History, action: Action) -> Action | None:
        return (
            _EVENTS.bind(_stream(state), action) if action.verb == "catch_up" else super().bind(state, action)
        )

    def step(self, state: History, request: Action) -> Iterator[Outcome[History]]:
        if request.verb == "catch_up":
            yield from (
                Outcome(state, each.reply, each.rule) for each in _EVENTS.step(_stream(state), request)
            )
            return
        yield from super().step(state, request)
        if request.verb == "update":
            # A store may be unable to write. Unlike an unknown outcome, this answer rules out a commit.
            yield Outcome(state, {"error": "failed"}, DEFINITE)

    def view(self, state: History) -> Any:
        return super().view(state) | {"events": _EVENTS.view(_stream(state))["events"]}


def _stream(state: History) -> Stream:
    return Stream(tuple(Event("a", each.operation, each.expected, each.status, 0, False) for each in state))
