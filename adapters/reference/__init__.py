"""Adapters for the reference store: one driver and one reader for each contract."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from aftercrash import Adapter, Effort, Store, Target

TARGET = Target("aftercrash", "aftercrash_reference")

_QUICK = Effort(witnesses=60, faulted=8, races=2, traces=9, length=10, explore=6000)
_CI = Effort(witnesses=300, faulted=20, traces=24, explore=20_000)

# The backends share every rule. A commit has some forty images on SQLite, and a power loss restarts PostgreSQL.
EFFORT = {
    "quick": _QUICK,
    "quick sqlite": _QUICK._replace(faulted=5, traces=6, images=8),
    "quick postgresql": _QUICK._replace(faulted=4, races=1, traces=3),
    "ci": _CI,
    "ci sqlite": _CI._replace(faulted=12, images=20),
    "ci postgresql": _CI._replace(witnesses=150, faulted=6, traces=12),
}


def adapter(
    driver: str, read: Callable[[Store], Any], supplies: Sequence[str] = (), **options: Any
) -> Adapter:
    return Adapter(
        driver=Path(__file__).with_name(f"{driver}_driver.py"),
        read=read,
        target=TARGET,
        keeps="connections",
        scratch=("*.tmp",),
        options=options,
        supplies=supplies,
    )
