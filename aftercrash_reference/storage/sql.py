"""The statements that SQLite and PostgreSQL share."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from .base import Json, Storage

TABLES = (
    "documents (run TEXT, key TEXT, body TEXT NOT NULL, PRIMARY KEY (run, key))",
    "records (run TEXT, sequence BIGINT, body TEXT NOT NULL, PRIMARY KEY (run, sequence))",
)


class SqlStorage(Storage):
    placeholder = "?"
    table_options = ""

    def __init__(self, run: str) -> None:
        self._run = run

    @abstractmethod
    def _connect(self) -> Any:
        """A DB-API connection in autocommit mode."""

    @cached_property
    def _connection(self) -> Any:
        return self._connect()

    def _execute(self, statement: str, *values: object) -> Any:
        """Run a statement whose first parameter is the run."""
        return self._connection.execute(statement.replace("?", self.placeholder), (self._run, *values))

    def create(self) -> None:
        for table in TABLES:
            self._connection.execute(f"CREATE TABLE IF NOT EXISTS {table} {self.table_options}")

    def get(self, key: str) -> Json | None:
        rows = self._execute("SELECT body FROM documents WHERE run = ? AND key = ?", key).fetchall()
        return json.loads(rows[0][0]) if rows else None

    def under(self, prefix: str) -> dict[str, Json]:
        query = "SELECT key, body FROM documents WHERE run = ? AND substr(key, 1, ?) = ?"
        return {key: json.loads(body) for key, body in self._execute(query, len(prefix), prefix)}

    def after(self, sequence: int) -> list[Json]:
        query = "SELECT body FROM records WHERE run = ? AND sequence > ? ORDER BY sequence"
        return [json.loads(body) for (body,) in self._execute(query, sequence)]

    def write(
        self, documents: Mapping[str, Json | None], records: Sequence[Json] = (), drop_through: int = 0
    ) -> None:
        upsert = (
            "INSERT INTO documents VALUES (?, ?, ?) ON CONFLICT (run, key) DO UPDATE SET body = excluded.body"
        )
        try:
            self._connection.execute("BEGIN")
            for key, document in documents.items():
                if document is None:
                    self._execute("DELETE FROM documents WHERE run = ? AND key = ?", key)
                else:
                    self._execute(upsert, key, json.dumps(document))
            for record in records:
                self._execute("INSERT INTO records VALUES (?, ?, ?)", record["sequence"], json.dumps(record))
            if drop_through:
                self._execute("DELETE FROM records WHERE run = ? AND sequence <= ?", drop_through)
            self._connection.execute("COMMIT")
        except BaseException:
            # Closing rolls back, and works on a connection that is past answering.
            self.close()
            raise

    def close(self) -> None:
        if connection := vars(self).pop("_connection", None):
            connection.close()
