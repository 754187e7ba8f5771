"""A job queue on SQLite, which stands for your own system. It knows nothing of aftercrash, and has one bug."""

import sqlite3
from collections.abc import Callable
from pathlib import Path

LEASE = 30


class Queue:
    def __init__(self, file: Path, now: Callable[[], float]) -> None:
        self.db, self.now = sqlite3.connect(file, isolation_level=None), now
        self.db.execute("PRAGMA journal_mode = WAL")

    def create(self) -> None:
        self.db.execute("CREATE TABLE jobs (name PRIMARY KEY, done DEFAULT 0, worker, until DEFAULT 0)")
        self.db.execute("CREATE TABLE results (name)")

    def put(self, name: str) -> None:
        self.db.execute("INSERT OR IGNORE INTO jobs (name) VALUES (?)", [name])

    def claim(self, worker: str) -> str | None:
        """Lease the oldest job that is neither done nor leased."""
        free = "SELECT min(rowid) FROM jobs WHERE NOT done AND until <= :now"
        rows = self.db.execute(
            f"UPDATE jobs SET worker = :worker, until = :now + :lease WHERE rowid = ({free}) RETURNING name",
            {"worker": worker, "now": self.now(), "lease": LEASE},
        ).fetchall()
        return rows[0][0] if rows else None

    def finish(self, worker: str, name: str) -> bool:
        """Record a job's result, if this worker still holds its lease."""
        with self.db:
            # The bug: these are two commits. To fix it, start with self.db.execute("BEGIN IMMEDIATE").
            held = self.db.execute(
                "UPDATE jobs SET done = 1 WHERE name = ? AND worker = ? AND until > ? AND NOT done",
                [name, worker, self.now()],
            ).rowcount
            if held:
                self.db.execute("INSERT INTO results VALUES (?)", [name])
        return bool(held)
