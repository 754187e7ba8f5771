"""Where a Turn leaves its records, for both the driver and the reader."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ..common.goal import GOAL

NAMES = "turns.log"
"""In the world's folder: the caller's own note of each Turn that it began."""

REWORDED = ", in decimals"
"""What an edit adds to a Todo's text."""


def folder(store: Path) -> Path:
    return store / "runtime" / "goals" / GOAL


def instance_id(turn: str) -> str:
    return turn.replace(" ", "-")


def journals(store: Path, turn: str) -> list[dict[str, Any]]:
    """The journals with a Turn's id, the furthest first. There should be one at most."""
    every = (json.loads(file.read_bytes()) for file in sorted((folder(store) / "turns").glob("*.json")))
    found = [
        each for each in every if each["plan"]["transaction"].get("turn_instance_id") == instance_id(turn)
    ]
    return sorted(found, key=lambda journal: -len(journal["completed_phases"]))


def run_index(store: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in lines(folder(store) / "runs" / "index.jsonl")]


def reviews(store: Path) -> list[Path]:
    return list((folder(store) / "progress-review" / "receipts").glob("*.json"))


def lines(file: Path) -> list[str]:
    return file.read_text().splitlines() if file.exists() else []
