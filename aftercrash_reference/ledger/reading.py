"""The one place that knows how to open a wrapper, and the reads that are built on it."""

from __future__ import annotations

from ..records import Draft, Record
from ..storage import Json, Storage
from .payloads import REGISTRY, TOUCHED


def unwrap(record: Draft) -> tuple[str, Json] | None:
    """A wrapper's logical type and payload."""
    kind, payload = record.payload.get("kind"), record.payload.get("stub_original_payload")
    if record.type == TOUCHED and isinstance(kind, str) and kind and isinstance(payload, dict):
        return kind, payload
    return None


def logical(record: Record) -> Record:
    if (inner := unwrap(record)) and inner[0] in REGISTRY:
        return record.model_copy(update={"type": inner[0], "payload": inner[1]})
    return record


def stored(storage: Storage, after: int = 0) -> list[Record]:
    with storage.locked():
        return [Record(**record) for record in storage.after(after)]


def by_logical_type(records: list[Record], type: str) -> list[Record]:
    """Direct and wrapped records alike."""
    return [record for record in map(logical, records) if record.type == type]


def by_stored_type(records: list[Record], type: str) -> list[Record]:
    """Only the records that were admitted as this type."""
    return [record for record in records if record.type == type]


def query(storage: Storage, type: str, after: int = 0) -> list[Record]:
    return by_logical_type(stored(storage, after), type)
