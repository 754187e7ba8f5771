"""Reads the reference store's files and tables, without its help."""

from __future__ import annotations

import json
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from aftercrash import Store

from .shapes import (
    CHARGES,
    INBOX,
    RUN,
    SHOWN_DIGITS,
    TRACES,
    is_intact,
    json_lines,
    shown_artifact,
    shown_event,
    shown_record,
)


class Stored(NamedTuple):
    documents: dict[str, Any]
    records: list[dict[str, Any]]

    def under(self, prefix: str) -> dict[str, Any]:
        return {
            key.removeprefix(prefix): value for key, value in self.documents.items() if key.startswith(prefix)
        }


def _stored(store: Store) -> Stored:
    if store.backend == "file":
        return _replayed((store.path / RUN / "log").read_bytes())
    with store.sqlite(f"{RUN}/store.sqlite") if store.backend == "sqlite" else store.postgres() as database:
        documents = database.execute("SELECT key, body FROM documents").fetchall()
        records = database.execute("SELECT body FROM records ORDER BY sequence").fetchall()
    return Stored({key: json.loads(body) for key, body in documents}, [json.loads(row[0]) for row in records])


def _replayed(log: bytes) -> Stored:
    """A line that fails its checksum is no commit."""
    documents: dict[str, Any] = {}
    records = []
    for line in log.splitlines(keepends=True):
        checksum, _, body = line.partition(b" ")
        if body and checksum == b"%08x" % zlib.crc32(body):
            commit = json.loads(body)
            documents |= commit["documents"]
            records += commit["records"]
    return Stored({key: value for key, value in documents.items() if value is not None}, records)


def state(store: Store) -> Any:
    stored = _stored(store)
    return {
        "revision": stored.documents.get("head", {}).get("sequence", 0),
        "status": stored.documents.get("state", {}).get("status", "created"),
        "receipts": {id: receipt["sequence"] for id, receipt in stored.under("receipt/").items()},
    }


def events(store: Store) -> Any:
    stored = _stored(store)
    return {
        "state": {
            name: count for name, count in stored.documents.get("state", {}).items() if name != "status"
        },
        "events": [shown_event(record, store.path / RUN / "blobs") for record in stored.records],
        "consumed": list(dict.fromkeys(json_lines(store.world / INBOX))),
    }


def checkpoint(store: Store) -> Any:
    stored = _stored(store)
    state = stored.documents.get("state", {})
    spans = json_lines(store.path / RUN / TRACES)
    joinable = list(_joinable(stored.records))
    return {
        "state": state.get("plan", {}) | {"ledger": stored.documents.get("ledger", {})},
        "ended": "ended_at" in state,
        "checkpoints": {
            id: saved["plan"] | {"ledger": saved["ledger"]}
            for id, saved in stored.under("checkpoint/").items()
        },
        "charges": dict(Counter(json_lines(store.world / CHARGES))),
        "spans with wrong ids": sum(
            [span.get(key) for key in ("name", "run_id", "attempt_id", "step_id")] not in joinable
            for span in spans
        ),
    }


def _joinable(records: list[dict[str, Any]]) -> Iterator[list[Any]]:
    """The name and ids that a span may have: a step's, with an attempt in which the events show it under way."""
    attempt = "first"
    begun: set[str] = set()
    for record in records:
        type, payload = record["type"], record["payload"]
        if type == "run.resumed":
            attempt = f"from {payload['id']}"
        elif type in ("effect.intended", "step.completed"):
            begun.add(payload["key"])
        yield from ([key, RUN, attempt, int(key.removeprefix("step "))] for key in begun)
        if type == "step.completed":
            begun.remove(payload["key"])


def artifacts(store: Store) -> Any:
    stored = _stored(store)
    created = [record for record in stored.records if record["type"] == "artifact.created"]
    blobs = [blob for blob in (store.path / RUN / "blobs").iterdir() if blob.suffix != ".tmp"]
    return {
        "artifacts": {ref: shown_artifact(artifact) for ref, artifact in stored.under("artifact/").items()},
        "announced": [ref for record in created for ref in record["payload"]["refs"]],
        "bytes": {blob.name[:SHOWN_DIGITS]: "intact" if is_intact(blob) else "damaged" for blob in blobs},
    }


def ledger(store: Store) -> Any:
    return [shown_record(record) for record in _stored(store).records]
