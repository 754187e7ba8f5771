"""Names and places that the delegation driver and its reader share."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ..common.goal import INBOX


def member(number: int) -> str:
    return f"member-{number}"


def operation(number: int) -> str:
    return f"op-{number}"


def number_of(name: str) -> int:
    return int(name.rpartition("-")[2])


def output(store: Path, task: int) -> Path:
    """A task's one output, in a workspace of its own."""
    return store / "project" / f"workspace-{task}" / "sum.txt"


def executions(store: Path) -> dict[str, tuple[Path, dict[str, Any]]]:
    """The file and the record of each operation, by its id."""
    found = {}
    for file in (store / INBOX).glob("executions/*/*.json"):
        if file.suffixes == [".json"]:
            record = json.loads(file.read_bytes())
            found[record["identity"]["operation_id"]] = file, record
    return found


def status(record: dict[str, str]) -> str:
    """No document tells the stages of unfinished work apart."""
    return "active" if record["status"] in ("prepared", "running", "turn_returned") else record["status"]
