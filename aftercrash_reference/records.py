"""The envelope of an event, and the one way that events enter a log."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence

from pydantic import BaseModel, ConfigDict, JsonValue

from .storage import Json, Storage


class Refused(Exception):
    """The store said no, and wrote nothing that it did not announce."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Draft(Frozen):
    """An event as its producer offers it. A retry keeps the id and everything else."""

    id: str
    type: str
    producer: str
    occurred_at: int
    schema_version: int = 1
    payload: dict[str, JsonValue] = {}


class Record(Draft):
    sequence: int
    payload_ref: str | None = None
    """The blob that holds a large payload."""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def last_sequence(storage: Storage) -> int:
    head = storage.get("head")
    return int(head["sequence"]) if head else 0


def already_stored(storage: Storage, drafts: Sequence[Draft]) -> int | None:
    """The last sequence number that the drafts got, if this is a retry. Receipts outlive their events."""
    receipts = [storage.get(f"receipt/{draft.id}") for draft in drafts]
    if len({draft.id for draft in drafts}) < len(drafts):
        raise Refused("conflict", "two events of the batch share an id")
    if not any(receipts):
        return None
    for draft, receipt in zip(drafts, receipts, strict=True):
        if not receipt or receipt["fingerprint"] != _fingerprint(draft):
            raise Refused("conflict", f"{draft.id} is not what was stored under these ids")
        sequence = int(receipt["sequence"])
    return sequence


def commit(
    storage: Storage,
    drafts: Sequence[Draft],
    documents: Mapping[str, Json | None],
    payload_ref: str | None = None,
) -> int:
    """Store events with the documents that they change, in one commit. Returns the last sequence number."""
    sequence, changes, records = last_sequence(storage), dict(documents), []
    for draft in drafts:
        sequence += 1
        changes[f"receipt/{draft.id}"] = {"sequence": sequence, "fingerprint": _fingerprint(draft)}
        record = draft.model_dump() | {"sequence": sequence, "payload_ref": payload_ref}
        records.append(record | {"payload": {}} if payload_ref else record)
    changes["head"] = {"sequence": sequence}
    storage.write(changes, records)
    return sequence


def _fingerprint(draft: Draft) -> str:
    return digest(json.dumps(draft.model_dump(), sort_keys=True).encode())
