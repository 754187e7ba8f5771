"""A ledger of typed facts, whose two write paths share one boundary, and whose readers share one view.

    write(records), write_batch(records)  ->  {"diagnosed": [id...]} or an error: "wrapped_completion",
                                              "invalid_payload", "gate", "conflict"
    read_logical()      ->  {"records": [RECORD...]}
    query(type, after)  ->  {"records": [RECORD...], "examined": how many records the store fetched}
    project()           ->  {"finished": [task...], "closed": [task...], "blocked": [task...]}
    the readback            [RECORD...], as stored

A request's record is (id, type, payload as JSON text), and its producer is the actor. A RECORD has id,
sequence, producer, type and payload. Every known type's payload needs a "task_id" string.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

from aftercrash import Action, Eventually, Model, OneOf, Outcome, Rule

SOURCE = "the completion-ledger contract"
BANNED = Rule("a wrapped completion is refused on both write paths", SOURCE)
WHOLE_BATCH = Rule("one bad record refuses its whole batch", SOURCE)
ENFORCED = Rule("an enforced type's bad payload is refused", SOURCE)
GATED = Rule("a typed completion must pass its commit gate", SOURCE)
NO_ADMISSION = Rule("a wrapped record has passed no gate, and opens none", SOURCE)
NARROW = Rule("a plain touch, a non-dictionary payload and other wrapped kinds are accepted", SOURCE)
SHADOW = Rule("a shadow type's bad payload is stored with a diagnostic", SOURCE)
STORED = Rule("admitted records are stored together and in order", SOURCE)
ONCE = Rule("a record id is stored once", SOURCE)
LOGICAL = Rule("the logical view unwraps known types, and keeps id, order and provenance", SOURCE)
LEFT_ALONE = Rule("the logical view leaves unknown types alone", SOURCE)
MERGED = Rule("a query merges direct and wrapped records, in order and without repeats", SOURCE)
WINDOW = Rule("a query with a lower bound examines only its window", SOURCE)
DISTINCT = Rule("a touch, a finished run and a closed task never stand in for one another", SOURCE)
EDGES = Rule("a wrapped dependency counts like a direct one", SOURCE)

VERIFIED, RUN, FIX, CLOSED = "VerificationPassed", "TaskRunCompleted", "FixCompleted", "TaskNodeClosed"
RESOLVED, EDGE, NOTE = "FindingResolved", "DependencyAdded", "NoteAdded"
GATES = {RUN: VERIFIED, FIX: VERIFIED, CLOSED: RUN, RESOLVED: FIX}
"""Each completion, and the admitted fact about its task that must come before it."""
KNOWN = (*GATES, VERIFIED, EDGE, NOTE)
"""All are enforced but notes, which are in shadow."""


class Record(NamedTuple):
    producer: str
    id: str
    type: str
    text: str

    @property
    def payload(self) -> Any:
        return _parsed(self.text)


Log = tuple[Record, ...]
_parsed = cache(json.loads)


@dataclass(frozen=True)
class Ledger(Model[Log]):
    wrapper: str = "NodeTouched"
    kind_field: str = "kind"
    payload_field: str = "stub_original_payload"
    prohibited: tuple[str, ...] = tuple(GATES)
    length: int = 6

    bounds = "2 writers, 2 tasks, batches of 2, and a wrapped completion from before the ban"
    leaves_out = ("writes that bypass both paths", "wrappers within wrappers", "unregistered outer types")
    rules = (
        *(BANNED, WHOLE_BATCH, ENFORCED, GATED, NO_ADMISSION, NARROW, SHADOW, STORED),
        *(ONCE, LOGICAL, LEFT_ALONE, MERGED, WINDOW, DISTINCT, EDGES),
    )
    sometimes = {
        "a finished run unblocks a task": lambda t: (
            t.action.verb == "project" and bool(t.reply["finished"] and _admitted(t.before, EDGE))
        ),
        "a task is closed after a failed run, and unblocks nothing": lambda t: (
            t.action.verb == "project" and bool(t.reply["closed"] and t.reply["blocked"])
        ),
        "a query finds a direct and a wrapped record": lambda t: (
            t.action.verb == "query"
            and len({t.before[record["sequence"] - 1].type for record in t.reply["records"]}) > 1
        ),
    }
    eventually = {
        "a verified run is admitted": Eventually(lambda s: "page" in _finished(s), "its verification passes")
    }

    @cached_property
    def samples(self) -> dict[str, tuple[str, str]]:
        """The type and payload of each record that is tried, by label."""
        page = {"task_id": "page"}
        payloads = {RUN: page | {"outcome": "success"}, EDGE: {"task_id": "publish", "depends_on": "page"}}

        def wrapped(kind: str, payload: Any) -> tuple[str, Any]:
            return self.wrapper, {self.kind_field: kind, self.payload_field: payload}

        samples = {type: (type, payloads.get(type, page)) for type in KNOWN}
        for kind in (*self.prohibited, VERIFIED, EDGE, "SomethingNew"):
            samples[f"wrapped {kind}"] = wrapped(kind, payloads.get(kind, page))
        samples |= {
            "a failed run": (RUN, page | {"outcome": "failure"}),
            "a plain touch": (self.wrapper, page | {self.kind_field: self.prohibited[0]}),
            "a wrapped text": wrapped(self.prohibited[0], "success"),
            "a wrapped nothing": wrapped(self.prohibited[0], {}),
            "a bad verification": (VERIFIED, {"task_id": 7}),
            "a bad note": (NOTE, {}),
        }
        return {label: (type, json.dumps(payload)) for label, (type, payload) in samples.items()}

    def initial(self) -> Log:
        return (Record("an old writer", "old", *self.samples[f"wrapped {RUN}"]),)

    def actions(self, state: Log) -> Iterator[Action]:
        if len(state) < self.length:
            for label in self.samples:
                yield Action("write", labels=(label,))
                yield Action("write_batch", "b", labels=(NOTE, label))
            yield Action("write_batch", "b", labels=(f"wrapped {self.prohibited[0]}", NOTE))
            yield Action("write_batch", "b", labels=(VERIFIED, RUN))
        yield Action("write", labels=(NOTE,), id="old")
        yield Action("read_logical", "b")
        yield Action("project", "b")
        for type in (RUN, EDGE):
            yield from (Action("query", "b", type=type, after=after) for after in (0, 2))

    def bind(self, state: Log, action: Action) -> Action | None:
        if "labels" not in action.args:
            return action
        records = (
            (action.get("id", f"{action.actor}{place}"), *self.samples[label])
            for place, label in enumerate(action["labels"], len(state) + 1)
        )
        return Action(action.verb, action.actor, records=tuple(records))

    def step(self, state: Log, request: Action) -> Iterator[Outcome[Log]]:
        if "records" in request.args:
            yield self._write(state, tuple(Record(request.actor, *record) for record in request["records"]))
            return
        logical = tuple(map(self._logical, state))
        match request.verb:
            case "read_logical":
                rule = LEFT_ALONE if any(map(self._wraps, logical)) else LOGICAL
                yield Outcome(state, {"records": self.view(logical)}, rule)
            case "query":
                window = self.view(logical)[request["after"] :]
                found = [record for record in window if record["type"] == request["type"]]
                reply = {"records": found, "examined": OneOf(*range(len(window) + 1))}
                yield Outcome(state, reply, WINDOW if request["after"] else MERGED)
            case "project":
                finished = _finished(state)
                edges = [record.payload for record in logical if record.type == EDGE]
                blocked = {edge["task_id"] for edge in edges if edge["depends_on"] not in finished}
                closed = {payload["task_id"] for payload in _admitted(state, CLOSED)}
                reply = {"finished": sorted(finished), "closed": sorted(closed), "blocked": sorted(blocked)}
                yield Outcome(state, reply, EDGES if len(edges) > len(_admitted(state, EDGE)) else DISTINCT)

    def _write(self, state: Log, records: Log) -> Outcome[Log]:
        diagnosed = {"diagnosed": [r.id for r in records if r.type == NOTE and _malformed(r)]}
        if all(record in state for record in records):
            return Outcome(state, diagnosed, ONCE)
        objections = [
            objection
            for place, record in enumerate(records)
            for objection in self._objections(state + records[:place], record)
        ]
        if objections:
            # Which of several objections is named is the system's choice.
            errors, rule = [error for error, _ in objections], objections[0][1]
            if rule is not BANNED and len(records) > 1:
                rule = WHOLE_BATCH
            return Outcome(state, {"error": OneOf(*errors) if errors[1:] else errors[0]}, rule)
        rule = SHADOW if diagnosed["diagnosed"] else NARROW if records[-1].type == self.wrapper else STORED
        return Outcome(state + records, diagnosed, rule)

    def _objections(self, before: Log, record: Record) -> Iterator[tuple[str, Rule]]:
        if self._wraps(record) in self.prohibited:
            yield "wrapped_completion", BANNED
        if record.type in KNOWN and record.type != NOTE and _malformed(record):
            yield "invalid_payload", ENFORCED
        elif (needed := GATES.get(record.type)) and all(
            fact["task_id"] != record.payload["task_id"] for fact in _admitted(before, needed)
        ):
            yield "gate", NO_ADMISSION if needed in map(self._wraps, before) else GATED
        if any(earlier.id == record.id for earlier in before):
            yield "conflict", ONCE

    def _wraps(self, record: Record) -> str | None:
        """The logical type of a wrapper."""
        is_wrapper = record.type == self.wrapper and isinstance(record.payload.get(self.payload_field), dict)
        return record.payload.get(self.kind_field) if is_wrapper else None

    def _logical(self, record: Record) -> Record:
        if (kind := self._wraps(record)) not in KNOWN:
            return record
        return record._replace(type=str(kind), text=json.dumps(record.payload[self.payload_field]))

    def view(self, state: Log) -> Any:
        return [
            {"id": r.id, "sequence": sequence, "producer": r.producer, "type": r.type, "payload": r.payload}
            for sequence, r in enumerate(state, 1)
        ]

    def recover(self, state: Log) -> Action | None:
        if "page" in _finished(state):
            return None
        records = tuple((f"the last {type}", *self.samples[type]) for type in (VERIFIED, RUN))
        return Action("write_batch", records=records)


def _malformed(record: Record) -> bool:
    return not isinstance(record.payload.get("task_id"), str)


def _admitted(log: Log, type: str) -> list[Any]:
    """Only a record that was stored under its own type has been through that type's checks."""
    return [record.payload for record in log if record.type == type]


def _finished(log: Log) -> set[str]:
    return {run["task_id"] for run in _admitted(log, RUN) if run["outcome"] == "success"}
