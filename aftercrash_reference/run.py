"""One run: its state, its events and their outbox."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

from . import disk
from .blobs import Blobs
from .records import Draft, Record, Refused, already_stored, commit, last_sequence
from .storage import Json, Storage

INLINE_LIMIT = 1024
"""Payloads of more bytes than this are held by reference."""


class Run:
    """Every change adds an event, so the state's revision is the last event's sequence number."""

    def __init__(self, storage: Storage, folder: Path, clock: Callable[[], int]) -> None:
        self.storage, self.folder, self.clock = storage, folder, clock
        self.id = folder.name
        self.blobs = Blobs(folder / "blobs")

    def create(self) -> None:
        disk.make_folder(self.folder)
        disk.make_folder(self.blobs.folder)
        self.storage.create()

    def read(self) -> tuple[int, Json]:
        with self.storage.locked():
            return last_sequence(self.storage), self.state()

    def receipt(self, event_id: str) -> int | None:
        """The revision that an update made, if it committed."""
        with self.storage.locked():
            receipt = self.storage.get(f"receipt/{event_id}")
        return int(receipt["sequence"]) if receipt else None

    def update(self, event: Draft, changes: Json, expected: int | None) -> int:
        """Change the state and add its event. Pass `expected=None` only for changes that read nothing."""
        event = event.model_copy(update={"payload": event.payload | {"changes": changes}})
        with self.storage.locked():
            if revision := already_stored(self.storage, [event]):
                return revision
            if expected is not None and expected != last_sequence(self.storage):
                raise Refused("conflict", f"the run is not at revision {expected}: read it again")
            payload = json.dumps(event.payload).encode()
            reference = self.blobs.put(payload) if len(payload) > INLINE_LIMIT else None
            return commit(self.storage, [event], {"state": self.state() | changes}, reference)

    def catch_up(self, after: int, limit: int) -> list[Record]:
        with self.storage.locked():
            if after < self._mark("trimmed"):
                raise Refused("retention_passed", f"the events after {after} are no longer all kept")
            return [Record(**record) for record in self.storage.after(after)[:limit]]

    def publish(self, deliver: Callable[[Record], None]) -> None:
        """Hand over each undelivered event, in order. A crash before the mark repeats deliveries."""
        with self.storage.locked():
            pending = [Record(**record) for record in self.storage.after(self._mark("delivered"))]
        for record in pending:
            deliver(record)
        if pending:
            with self.storage.locked():
                delivered = max(self._mark("delivered"), pending[-1].sequence)
                self.storage.write({"delivered": {"sequence": delivered}})

    def trim(self, through: int) -> None:
        """Drop the oldest events, but none that the outbox still owes."""
        with self.storage.locked():
            through = min(through, self._mark("delivered"))
            if through > self._mark("trimmed"):
                self.storage.write({"trimmed": {"sequence": through}}, drop_through=through)

    def state(self) -> Json:
        """The caller holds the lock."""
        return self.storage.get("state") or {"status": "created"}

    def record(self, type: str, payload: Json, documents: dict[str, Json | None]) -> None:
        """Commit documents with an event of the store's own. The caller holds the lock."""
        id = f"{self.id}/{last_sequence(self.storage) + 1}"
        event = Draft(id=id, type=type, producer="store", occurred_at=self.clock(), payload=payload)
        commit(self.storage, [event], documents)

    def _mark(self, name: str) -> int:
        mark = self.storage.get(name)
        return int(mark["sequence"]) if mark else 0
