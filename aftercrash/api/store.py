"""What a reader is given: the store as it stands, opened without the target's help."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aftercrash.api.context import EPOCH

if TYPE_CHECKING:
    import sqlite3

    import psycopg


@dataclass
class Store:
    backend: str
    release: str
    path: Path
    world: Path
    options: Mapping[str, Any]
    _open_sqlite: Callable[[str], AbstractContextManager[sqlite3.Connection]]
    _connection: psycopg.Connection[Any] | None = None
    memo: Mapping[str, Any] = field(default_factory=dict)
    """The driver's `Context.memo`."""
    now: int = EPOCH
    epoch: int = EPOCH

    def sqlite(self, file: str | Path) -> AbstractContextManager[sqlite3.Connection]:
        """A read-only copy of a database in the store, as the target's next connection would find it."""
        return self._open_sqlite(os.path.join(self.path, file))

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
