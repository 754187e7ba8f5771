"""Drives a run's events. The outbox's consumer is a file in the outside world."""

from __future__ import annotations

from aftercrash_reference.records import Draft

from .driving import Reply, RunDriver, verb
from .shapes import INBOX, add_line, event_payload, shown_event


class Driver(RunDriver):
    @verb
    def append(self, id: str, written: int, type: str, occurred_at: int, large: bool) -> Reply:
        producer, payload = self.ctx.actor, event_payload(id, large)
        event = Draft(id=id, type=type, producer=producer, occurred_at=occurred_at, payload=payload)
        self.run.update(event, {producer: written + 1}, expected=None)
        return {"stored": True}

    @verb
    def catch_up(self, after: int, page: int) -> Reply:
        events = []
        while records := self.run.catch_up(after, page):
            events += [shown_event(record.model_dump(), self.run.blobs.folder) for record in records]
            if len(records) < page or records[-1].sequence <= after:
                break
            after = records[-1].sequence
        return {"events": events}

    def publish(self) -> Reply:
        self.run.publish(lambda record: add_line(self.ctx.world / INBOX, record.id))
        return {}

    def trim(self, through: int) -> Reply:
        self.run.trim(through)
        return {}
