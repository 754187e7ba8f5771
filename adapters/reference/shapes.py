"""Names and shapes that the drivers and the readers agree on."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

RUN = "run-1"
INBOX = "inbox.jsonl"
CHARGES = "charges.jsonl"
TRACES = "traces.jsonl"
LARGE_TEXT = "output " * 200
SHOWN_DIGITS = 12


def json_lines(path: Path) -> list[Any]:
    """The lines of a file that parse, if it is there."""
    found = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):
            found.append(json.loads(line))
    return found


def add_line(path: Path, value: Any) -> None:
    with path.open("a") as file:
        file.write(json.dumps(value) + "\n")


def is_intact(blob: Path) -> bool:
    return blob.exists() and hashlib.sha256(blob.read_bytes()).hexdigest() == blob.name


def event_payload(id: str, large: bool) -> dict[str, Any]:
    """Each event has its own, so that two which are swapped show."""
    return {"text": f"{id}: {LARGE_TEXT if large else 'done'}"}


def _content(record: dict[str, Any], blobs: Path) -> str:
    """Where an event's payload is held, if it is the one that was appended."""
    id, producer = record["id"], record["producer"]
    # The model's ids are a producer's name and its new count, which the store adds to the payload.
    change = {"changes": {producer: int(id[1:])}}
    small, large = (event_payload(id, size) | change for size in (False, True))
    if not (reference := record.get("payload_ref")):
        return "inline" if record["payload"] in (small, large) else f"changed to {record['payload']}"
    if not is_intact(blobs / reference):
        return "a broken reference"
    return "by reference" if json_lines(blobs / reference) == [large] else "a reference to another payload"


def shown_event(record: dict[str, Any], blobs: Path) -> dict[str, Any]:
    names = ("id", "sequence", "type", "schema_version", "producer", "occurred_at")
    return {name: record[name] for name in names} | {"content": _content(record, blobs)}


def shown_record(record: dict[str, Any]) -> dict[str, Any]:
    return {name: record[name] for name in ("id", "sequence", "producer", "type", "payload")}


def shown_artifact(artifact: dict[str, Any]) -> dict[str, Any]:
    shown = {name: value for name, value in artifact.items() if name != "due_at"}
    return shown | {"digest": artifact["digest"][:SHOWN_DIGITS]}
