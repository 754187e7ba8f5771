"""Opens copies of a SQLite database, since opening a crashed one would repair it."""

from __future__ import annotations

import os
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from aftercrash.unix import fcntl

WAL_IN_USE = 128
"""The byte of a -shm file that each open connection holds a lock on."""
KEPT = 4
LOGS = ("-wal", "-journal")
HEADER = b"SQLite format 3\0"


class Copies:
    def __init__(self, folder: str) -> None:
        self._copy = f"{folder}/copy.sqlite"
        self._loaded: dict[bytes, sqlite3.Connection] = {}

    @contextmanager
    def open(self, file: str) -> Iterator[sqlite3.Connection]:
        database = _read(file)
        logs = {
            suffix: _read(file + suffix, _published(f"{file}-shm") if suffix == "-wal" else -1)
            for suffix in LOGS
            if os.access(file + suffix, os.F_OK)
        }
        if database and not any(logs.values()):
            yield self._in_memory(database)
        else:
            with self._on_disk(database, logs) as connection:
                yield connection

    def recovered(self, database: bytes, logs: dict[str, bytes]) -> bytes | None:
        """The pages that SQLite itself recovers from a database and its logs, or None if it can't."""
        with suppress(sqlite3.Error), self._on_disk(database, logs) as connection:
            connection.execute("PRAGMA schema_version")
            return connection.serialize()
        return None

    @contextmanager
    def _on_disk(self, database: bytes, logs: dict[str, bytes]) -> Iterator[sqlite3.Connection]:
        try:
            for suffix, content in {"": database, **logs}.items():
                with open(self._copy + suffix, "wb", 0) as copy:
                    copy.write(content)
            with closing(sqlite3.connect(self._copy)) as connection:
                # An exclusive reader needs no -shm file, which is a third of the cost.
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")
                yield connection
        finally:
            for suffix in ("", *LOGS):
                with suppress(FileNotFoundError):
                    os.unlink(self._copy + suffix)

    def close(self) -> None:
        while self._loaded:
            self._loaded.popitem()[1].close()

    def _in_memory(self, database: bytes) -> sqlite3.Connection:
        """Most recoveries end in the same bytes, so a few connections are kept with their statements."""
        if (connection := self._loaded.pop(database, None)) is None:
            connection = sqlite3.connect(":memory:")
            # A database in memory can't be in WAL mode, which these two bytes of the header would ask for.
            connection.deserialize(database[:18] + b"\1\1" + database[20:])
            connection.execute("PRAGMA query_only = ON")
        connection.row_factory = None
        self._loaded[database] = connection
        if len(self._loaded) > KEPT:
            self._loaded.pop(next(iter(self._loaded))).close()
        return connection


def _read(file: str, size: int = -1) -> bytes:
    with open(file, "rb", 0) as stream:
        return stream.read(size)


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
