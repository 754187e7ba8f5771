"""A run's event stream, with catch-up, an outbox and a retention window.

Each producer owns a part of the state: how many events it has written. `append` raises that count from
`written` and adds an event, both or neither. The actor is the event's producer.

    append(id, written, type, occurred_at, large)  ->  {"stored": True} or {"error": "conflict"}
    catch_up(after, page)   ->  {"events": [EVENT...]} or {"error": "retention_passed"}; the driver follows
                                pages of `page` events to the end, from the `after`th event ever stored
    publish()               ->  {}, where there is an outbox
    trim(through)           ->  {}, where there is retention
    the readback                {"state": {producer: count}, "events": [EVENT...], "consumed": [id...]}

An EVENT has the keys in `Events.fields`. "state" omits a count of 0. "consumed" is what a consumer that
drops repeats by id has seen, and is there only with an outbox. "content" is "inline" or "by reference" only
while the payload is the one that was appended.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from aftercrash import Action, Eventually, Model, Outcome, Rule, Transition
from aftercrash.model.runstore.state import CONFLICT, Repeat

SOURCE = "the run-store contract: Event"
TOGETHER = Rule("a state change and its event commit together", SOURCE)
BY_REFERENCE = Rule("large content is held by reference", SOURCE)
ONCE = Rule("a repeated append adds no event", SOURCE)
IMMUTABLE = Rule("an event never changes", SOURCE)
CATCH_UP = Rule("catch-up returns all that follows, in order", SOURCE)
WINDOW = Rule("catch-up says when the retention window has passed", SOURCE)
DELIVERED = Rule("a consumer that drops repeats by id sees each event once", SOURCE)
TRIMMED = Rule("retention drops the oldest events, and only when asked", SOURCE)
UNDELIVERED = Rule("retention keeps what the outbox has not delivered", SOURCE)

ENVELOPE = ("id", "sequence", "type", "schema_version", "producer", "occurred_at", "content")


class Event(NamedTuple):
    producer: str
    id: str
    written: int
    type: str
    occurred_at: int
    large: bool


class Stream(NamedTuple):
    events: tuple[Event, ...] = ()
    trimmed: int = 0
    consumed: int = 0
    acknowledged: int = 0
    """How many deliveries the publisher is sure to have recorded. A crash can leave it behind `consumed`."""

    def written_by(self, producer: str) -> int:
        return sum(event.producer == producer for event in self.events)


@dataclass(frozen=True)
class Events(Model[Stream]):
    repeat: Repeat = "replayed"
    fields: tuple[str, ...] = ENVELOPE
    """What the system keeps of an event. With "content", large events are tried too."""
    outbox: bool = True
    retention: bool = True
    length: int = 3

    leaves_out = ("more than one run", "more than one consumer", "changes of schema version")
    rules = (TOGETHER, BY_REFERENCE, ONCE, IMMUTABLE, CATCH_UP, WINDOW, DELIVERED, TRIMMED, UNDELIVERED)
    always = {"no two events share an id": lambda s: len({event.id for event in s.events}) == len(s.events)}

    @property
    def bounds(self) -> str:  # type: ignore[override]
        return f"2 producers, {self.length} events"

    @property
    def sometimes(self) -> Mapping[str, Callable[[Transition[Any]], bool]]:  # type: ignore[override]
        situations: dict[str, Callable[[Transition[Any]], bool]] = {
            "catch-up starts in the middle and spans pages": lambda t: (
                t.rule is CATCH_UP and t.action["after"] > 0 and len(t.reply["events"]) > t.action["page"]
            )
        }
        if self.retention:
            situations["catch-up starts at the edge of the window"] = lambda t: (
                t.rule is CATCH_UP and 0 < t.action["after"] == t.before.trimmed < len(t.before.events)
            )
            situations["an event follows a trim that left none"] = lambda t: (
                t.rule is TOGETHER and 0 < t.before.trimmed == len(t.before.events)
            )
        return situations

    @property
    def eventually(self) -> Mapping[str, Eventually]:  # type: ignore[override]
        promises = {"the stream takes another event": Eventually(_closed, "a producer runs")}
        if self.outbox:
            promises["every event reaches the consumer"] = Eventually(
                lambda s: s.consumed == len(s.events), "the publisher runs and the consumer answers"
            )
        return promises

    def initial(self) -> Stream:
        return Stream()

    def actions(self, state: Stream) -> Iterator[Action]:
        stored = len(state.events)
        if stored < self.length:
            yield from (Action("append", producer, event="a new one") for producer in "ab")
            if "content" in self.fields:
                yield Action("append", event="a large one")
        yield from (Action("append", event=event) for event in ("its last again", "its last, changed"))
        for after in range(stored + 1):
            yield from (Action("catch_up", "b", after=after, page=page) for page in (1, 10))
        if self.outbox:
            yield Action("publish", "b")
        if self.retention:
            yield from (Action("trim", through=through) for through in range(1, stored + 1))

    def bind(self, state: Stream, action: Action) -> Action | None:
        if "event" not in action.args:
            return action if action.get("after", 0) <= len(state.events) else None
        if action["event"] in ("a new one", "a large one"):
            return _next(state, action.actor, "step.completed", large=action["event"] == "a large one")
        last = next((event for event in reversed(state.events) if event.producer == action.actor), None)
        if last is None:
            return None
        return _append(last if action["event"] == "its last again" else last._replace(type="step.failed"))

    def step(self, state: Stream, request: Action) -> Iterator[Outcome[Stream]]:
        match request.verb:
            case "append":
                yield from self._append(state, Event(request.actor, **request.args))
            case "catch_up" if request["after"] < state.trimmed:
                yield Outcome(state, {"error": "retention_passed"}, WINDOW)
            case "catch_up":
                yield Outcome(state, {"events": self._shown(state, request["after"])}, CATCH_UP)
            case "publish":
                yield from _publish(state, request)
            case "trim":
                yield from self._trim(state, min(request["through"], len(state.events)))

    def _append(self, state: Stream, event: Event) -> Iterator[Outcome[Stream]]:
        if event in state.events:
            yield Outcome(state, {"stored": True} if self.repeat == "replayed" else CONFLICT, ONCE)
        elif event.written != state.written_by(event.producer):
            yield Outcome(state, CONFLICT, IMMUTABLE)
        else:
            after = state._replace(events=(*state.events, event))
            yield Outcome(after, {"stored": True}, BY_REFERENCE if event.large else TOGETHER)

    def _trim(self, state: Stream, through: int) -> Iterator[Outcome[Stream]]:
        least, most = (state.acknowledged, state.consumed) if self.outbox else (through, through)
        for edge in range(min(through, least), min(through, most) + 1):
            after = state._replace(trimmed=max(state.trimmed, edge))
            yield Outcome(after, {}, TRIMMED if edge == through else UNDELIVERED)

    def view(self, state: Stream) -> Any:
        view: dict[str, Any] = {
            "state": {event.producer: event.written + 1 for event in state.events},
            "events": self._shown(state, state.trimmed),
        }
        if self.outbox:
            view["consumed"] = [event.id for event in state.events[: state.consumed]]
        return view

    def _shown(self, state: Stream, after: int) -> list[dict[str, Any]]:
        whole = (
            event._asdict()
            | {"sequence": sequence, "schema_version": 1}
            | {"content": "by reference" if event.large else "inline"}
            for sequence, event in enumerate(state.events[after:], after + 1)
        )
        return [{name: event[name] for name in self.fields} for event in whole]

    def recover(self, state: Stream) -> Action | None:
        if not _closed(state):
            return _next(state, "a", "run.completed")
        return Action("publish", "b") if self.outbox and state.consumed < len(state.events) else None


def _publish(state: Stream, request: Action) -> Iterator[Outcome[Stream]]:
    """Deliver one event at a time: all that were there at the call, and perhaps some that came since."""
    owed = request.get("owed", len(state.events))
    if state.consumed >= owed:
        yield Outcome(state._replace(acknowledged=max(state.acknowledged, owed)), {}, DELIVERED)
    elif "owed" not in request.args:
        yield Outcome(state, rule=DELIVERED, then=request.but(owed=owed))
    if "owed" in request.args and state.consumed < len(state.events):
        yield Outcome(state._replace(consumed=state.consumed + 1), rule=DELIVERED, then=request)


def _closed(state: Stream) -> bool:
    return any(event.type == "run.completed" for event in state.events)


def _next(state: Stream, producer: str, type: str, large: bool = False) -> Action:
    written = state.written_by(producer)
    # Times fall as the sequence rises, so an order by time and a stamp from the store's clock both show.
    return _append(Event(producer, f"{producer}{written + 1}", written, type, 100 - written, large))


def _append(event: Event) -> Action:
    producer, *rest = event
    return Action("append", str(producer), **dict(zip(Event._fields[1:], rest, strict=True)))
