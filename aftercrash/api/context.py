"""What a driver is told about its surroundings."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

EPOCH = 2_000_000_000
"""The Unix time at which each trace starts. It is far from today, so a clock that was missed stands out."""


@dataclass
class Context:
    backend: str
    release: str
    store: Path
    """The folder for everything that the target stores. Every write in it is a point."""
    world: Path
    """A folder for fixtures that stand for the outside world, such as a payment ledger.

    Its writes are points for `crash` and `pause`, but it never fails or loses data.
    """
    dsn: str
    """The target's PostgreSQL database as a URL, or "" on other backends."""
    clock: Path
    """A file with the present Unix time in whole seconds. It moves only when the trace says so."""
    cache: Path
    """A folder that outlives the run, for compile caches."""
    harness_python: str
    """The harness's own interpreter, for a fixture that needs psycopg."""
    options: dict[str, Any]
    """`Adapter.options`."""
    actor: str = ""
    """Whose action is running."""
    memo: dict[str, Any] = field(default_factory=dict)
    """JSON notes, such as the target's id for each label. What a finished call leaves here survives crashes."""
    epoch: int = EPOCH

    def now(self) -> int:
        return int(self.clock.read_bytes())
