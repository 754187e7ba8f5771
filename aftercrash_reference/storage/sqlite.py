"""The SQLite backend."""

from __future__ import annotations

import sqlite3
from contextlib import AbstractContextManager
from pathlib import Path

from .. import disk
from .sql import SqlStorage


class SqliteStorage(SqlStorage):
    table_options = "WITHOUT ROWID"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder.name)
        self._folder = folder

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._folder / "store.sqlite", isolation_level=None)
        # The journal's unlink is the commit, and only EXTRA syncs it.
        connection.execute("PRAGMA synchronous = EXTRA")
        return connection

    def locked(self) -> AbstractContextManager[None]:
        # SQLite's own lock ends at each commit, and some rules span two.
        return disk.locked(self._folder)
