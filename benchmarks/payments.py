"""A small store on SQLite, in its default journal mode, with its driver.

As a script it is one process of a hand-written crash test: `payments.py FILE KILL AMOUNT...` makes the
payments, and kills itself before statement number KILL of the last.
"""

from __future__ import annotations

import os
import sqlite3
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

STATEMENTS = 5


class Payments:
    def __init__(self, file: str) -> None:
        self.db = sqlite3.connect(file, isolation_level=None)

    def create(self) -> None:
        self.db.executescript(
            "BEGIN; CREATE TABLE paid (amount INTEGER UNIQUE); CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance);"
            "INSERT INTO accounts VALUES (1, 0), (2, 0); COMMIT"
        )

    def pay(self, amount: int) -> bool:
        with self.db:
            self.db.execute("BEGIN IMMEDIATE")
            new = self.db.execute("INSERT OR IGNORE INTO paid VALUES (?)", [amount]).rowcount
            if new:
                self.db.execute("UPDATE accounts SET balance = balance - ? WHERE id = 1", [amount])
                self.db.execute("UPDATE accounts SET balance = balance + ? WHERE id = 2", [amount])
        return bool(new)

    def close(self) -> None:
        self.db.close()


class Driver(Payments):
    def __init__(self, ctx: Any) -> None:
        super().__init__(f"{ctx.store}/payments.db")

    @staticmethod
    def setup(ctx: Any) -> None:
        Driver(ctx).create()


def contents(db: sqlite3.Connection) -> list[list[int]]:
    queries = ("SELECT amount FROM paid ORDER BY 1", "SELECT balance FROM accounts ORDER BY id")
    return [[value for (value,) in db.execute(query)] for query in queries]


def main(file: str, kill: str, *amounts: str) -> None:
    new, statements = not os.path.exists(file), iter(range(1, STATEMENTS + 1))
    store = Payments(file)
    if new:
        store.create()
    for amount in amounts[:-1]:
        store.pay(int(amount))
    store.db.set_trace_callback(
        lambda sql: os.kill(os.getpid(), 9) if next(statements) == int(kill) else None
    )
    store.pay(int(amounts[-1]))


if __name__ == "__main__":
    main(*sys.argv[1:])
