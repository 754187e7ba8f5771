"""What a reader is given: the store as it stands, opened without the target's help."""

from __future__ import annotations

import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aftercrash.inside.context import EPOCH

if TYPE_CHECKING:
    import psycopg


@dataclass
class Store:
    backend: str
    release: str
    path: Path
    world: Path
    options: Mapping[str, Any]
    _copies: Path
    _connection: psycopg.Connection[Any] | None = None
    memo: Mapping[str, Any] = field(default_factory=dict)
    """The driver's `Context.memo`."""
    now: int = EPOCH
    epoch: int = EPOCH

    @contextmanager
    def sqlite(self, file: str | Path) -> Iterator[sqlite3.Connection]:
        """Open a copy of a database in the store, since opening a crashed one would repair it."""
        copy = f"{self._copies}/copy.sqlite"
        shutil.copyfile(self.path / file, copy)
        for suffix in ("-wal", "-journal"):
            try:
                shutil.copyfile(f"{self.path / file}{suffix}", copy + suffix)
            except FileNotFoundError:
                with suppress(FileNotFoundError):
                    Path(copy + suffix).unlink()
        with closing(sqlite3.connect(copy)) as connection:
            # An exclusive reader needs no -shm file, which is a third of the cost.
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            yield connection

    @contextmanager
    def postgres(self) -> Iterator[psycopg.Connection[Any]]:
        """The harness's own connection to the target's database, in one read-only snapshot."""
        if self._connection is None:
            raise ValueError(f"store.postgres() needs the postgresql backend, not {self.backend}")
        self._connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        try:
            yield self._connection
        finally:
            self._connection.execute("COMMIT")
