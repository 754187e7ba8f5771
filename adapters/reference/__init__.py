"""Adapters for the reference store: one driver and one reader for each contract."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from aftercrash import Adapter, Effort, Store, Target

TARGET = Target("aftercrash", "aftercrash_reference")

EFFORT = {
    "quick": Effort(witnesses=60, faulted=8, races=2, traces=9, length=10, explore=6000),
    "ci": Effort(witnesses=300, faulted=20, traces=24, explore=20_000),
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
