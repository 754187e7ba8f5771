"""Adapters for the reference store: one driver and one reader for each contract."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from aftercrash import Adapter, Store, Target

TARGET = Target("aftercrash", "aftercrash_reference")

CALLS = {"quick": 1500, "ci": 8000}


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
