"""Names and places that the delegation driver and its reader share."""

from __future__ import annotations

from pathlib import Path


def member(number: int) -> str:
    return f"member-{number}"


def operation(number: int) -> str:
    return f"op-{number}"


def number_of(name: str) -> int:
    return int(name.rpartition("-")[2])


def output(store: Path, task: int) -> Path:
    """A task's one output, in a workspace of its own."""
    return store / "project" / f"workspace-{task}" / "sum.txt"


def status(record: dict[str, str]) -> str:
    """No document tells the stages of unfinished work apart."""
    return "active" if record["status"] in ("prepared", "running", "turn_returned") else record["status"]
