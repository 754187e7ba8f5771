"""What a reader is given: the store as it stands, opened without the target's help."""

from __future__ import annotations

import fcntl
import os
import sqlite3
import struct
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aftercrash.inside.context import EPOCH

if TYPE_CHECKING:
    import psycopg

WAL_IN_USE = 128
"""The byte of a -shm file that each open connection holds a lock on."""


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
        original, copy = os.path.join(self.path, file), f"{self._copies}/copy.sqlite"
        for name in os.listdir(self._copies):
            os.unlink(f"{self._copies}/{name}")
        _copy(original, copy)
        with suppress(FileNotFoundError):
            _copy(f"{original}-wal", f"{copy}-wal", _published(f"{original}-shm"))
        with suppress(FileNotFoundError):
            _copy(f"{original}-journal", f"{copy}-journal")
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


def _copy(source: str, target: str, size: int = -1) -> None:
    with open(source, "rb") as old, open(target, "wb") as new:
        new.write(old.read(size))


def _published(index: str) -> int:
    """How many bytes of a write-ahead log count, or -1 for all.

    While a connection is open, a commit counts once the wal-index names it, which is after it is written.
    When none is, the next to open the database recovers the whole log.
    """
    lock = struct.Struct("hhqqi")
    with suppress(FileNotFoundError, struct.error), open(index, "rb", 0) as file:
        holder = fcntl.fcntl(file, fcntl.F_GETLK, lock.pack(fcntl.F_WRLCK, os.SEEK_SET, WAL_IN_USE, 1, 0))
        ready, page, frames = struct.unpack("12xBxHI", file.read(20))
        if lock.unpack(holder)[0] != fcntl.F_UNLCK and ready:
            return int(32 + frames * (24 + (65536 if page == 1 else page)))
    return -1
