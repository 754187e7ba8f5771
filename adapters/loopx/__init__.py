"""LoopX, driven through its own command line and its own Node daemon. These settings serve every adapter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from packaging.version import Version

from aftercrash import Adapter, Mutant, Program, Rule, Store, Subject, Target

TARGET = Target("loopx", "loopx", pin="2.1.1", programs=[Program("node", "22.22.3", "nodejs 24.*")])

DOWNTIME = 11
"""LoopX respects a lock file that a crash left empty until it is ten seconds old."""

GOAL_LOCK = "*/maintenance.ts-effect.lock"

SCRATCH = ("*.lock", "*.lock.*", "*.tmp", "*.tmp-*", "*/tmp*", "*/.decision-*", "*-shm")
RANDOM_NAMES = (r"todo_[0-9a-f]+", r"(?<=\.decision-)\w+")

SUPPLIES = (
    "the clock that Python's datetime.now() and Node's new Date() read",
    "one long-lived process for many commands, which builds its parsers and scans LoopX's sources once",
    "file reads on Node's main thread, in place of its thread pool",
)
SEEDED_GOAL = (
    "a goal whose first commit, writer fence and provider selector are written by a fixture",
    "on PostgreSQL, the connection factory that a service would supply, backed by psycopg",
)


def adapter(folder: str, read: Callable[[Store], Any], supplies: Sequence[str] = (), **more: Any) -> Adapter:
    """An adapter for the driver in a folder beside this file. `more` replaces or adds settings."""
    settings: dict[str, Any] = {"keeps": "nothing", "scratch": SCRATCH, "random_names": RANDOM_NAMES}
    return Adapter(
        Path(__file__).with_name(folder) / "driver.py",
        read,
        TARGET,
        supplies=(*SUPPLIES, *supplies),
        **settings | more,
    )


def mutant(
    name: str, breaks: Rule, path: str, old: str, new: str, *backends: str, faults: Sequence[str] = ()
) -> Mutant:
    return Mutant(name, [(path, old, new)], breaks.name, backends, faults)


def unsupported(subject: Subject) -> str | None:
    """Why a seeded goal can't be driven, if it can't."""
    if subject.release < Version("1.1.0"):
        return "lease commands reach the authority store only from 1.1.0"
    if subject.backend == "postgresql" and subject.release < Version("2.0.0"):
        return "the command line accepts PostgreSQL as its authority only from 2.0.0"
    return None
