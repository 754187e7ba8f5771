"""The PostgreSQL backend."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from .sql import SqlStorage


class PostgresqlStorage(SqlStorage):
    placeholder = "%s"

    def __init__(self, dsn: str, run: str) -> None:
        super().__init__(run)
        self._dsn = dsn

    def _connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(self._dsn, autocommit=True, prepare_threshold=None)

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self._execute("SELECT pg_advisory_lock(hashtext(?))")
            try:
                yield
            finally:
                self._execute("SELECT pg_advisory_unlock(hashtext(?))")
        except psycopg.Error:
            # The session's end frees its lock, and the next call connects again.
            self.close()
            raise
