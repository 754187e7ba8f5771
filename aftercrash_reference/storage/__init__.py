"""Three thin backends behind one interface."""

from __future__ import annotations

from pathlib import Path

from .base import Json, Storage
from .file import FileStorage
from .sqlite import SqliteStorage

__all__ = ["Json", "Storage", "open_storage"]


def open_storage(backend: str, folder: Path, dsn: str = "") -> Storage:
    """The storage of the run or ledger that is named after `folder`."""
    match backend:
        case "file":
            return FileStorage(folder)
        case "sqlite":
            return SqliteStorage(folder)
        case "postgresql":
            from .postgresql import PostgresqlStorage  # psycopg is slow to import

            return PostgresqlStorage(dsn, folder.name)
    raise ValueError(f"unknown backend {backend!r}: use file, sqlite or postgresql")
