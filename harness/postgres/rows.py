"""A database's committed contents, read and put back. They are to PostgreSQL what an image is to a folder."""

from __future__ import annotations

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import psycopg
from psycopg import errors

from aftercrash.errors import HarnessError, Unavailable

Connection = psycopg.Connection[Any]

VACUUM_EVERY = 100
PATIENCE = 5
# Rows travel as text, so all that shapes their text is fixed.
SESSION = """
    SET timezone = 'UTC'; SET datestyle = 'ISO, YMD'; SET intervalstyle = postgres; SET extra_float_digits = 3;
    SET bytea_output = hex; SET standard_conforming_strings = on; SET row_security = off; SET jit = off;
    SET max_parallel_workers_per_gather = 0; SET default_transaction_isolation = 'read committed';
    SET statement_timeout = 0; SET lock_timeout = '20s'"""
SNAPSHOT = "pg_current_snapshot()::text"
# 16384 is the first id that PostgreSQL does not keep for itself.
USERS = "c.oid >= 16384 AND c.relkind IN ('r', 'S', 'm') AND c.relpersistence <> 't'"
SHAPE = f"(SELECT coalesce(string_agg(c.oid || ':' || c.relnatts, ' ' ORDER BY c.oid), '') FROM pg_class c WHERE {USERS})"
RELATIONS = f"""
    SELECT format('%I.%I', n.nspname, c.relname), c.oid::bigint, c.relkind::text,
        (SELECT coalesce(string_agg(quote_ident(attname), ', ' ORDER BY attnum), '') FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''),
        c.relhastriggers OR c.relhasrules,
        ARRAY(SELECT ARRAY[quote_ident(tgname), CASE tgenabled WHEN 'A' THEN 'ALWAYS' ELSE 'REPLICA' END]
            FROM pg_trigger WHERE tgrelid = c.oid AND tgenabled IN ('A', 'R')),
        row_security_active(c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE {USERS}"""
LOCKED = """
    SELECT relation::bigint FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND locktype = 'relation'
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
QUIET = "SET LOCAL session_replication_role = replica"


@dataclass(frozen=True)
class Rows:
    tables: tuple[tuple[str, str], ...]
    """Each table's name, and its rows as sorted lines."""
    sequences: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    """Each sequence's name and position. They move without a commit, so they don't tell two states apart."""
    stored: tuple[tuple[str, ...], ...] = field(default=(), compare=False, repr=False)
    """Each table's rows in their stored order, which decides the ties of a query."""


class Relation(NamedTuple):
    name: str
    oid: int
    kind: str
    columns: str
    """Those that can be written."""
    reacts: bool
    """It has triggers, rules or foreign keys."""
    insistent: list[list[str]]
    """The name and mode of each trigger that fires even on a replica."""
    hidden: bool
    """Row-level security hides rows from our role."""


class Tables:
    """The tables and sequences of one database, which must stay the same from now on."""

    def __init__(self, connection: Connection) -> None:
        found = sorted(Relation(*row) for row in connection.execute(RELATIONS))
        [(self._shape,)] = connection.execute(f"SELECT {SHAPE}")
        self._tables = [each for each in found if each.kind == "r"]
        self._sequences = [each for each in found if each.kind == "S"]
        self._all = self._tables + self._sequences
        self._reacts = any(table.reacts for table in self._tables)
        self._check_rights(connection, found)
        self._last: list[tuple[str, ...]] = [() for _ in self._all]
        self._rows = Rows((("", ""),))
        self._seen: str | None = None
        self._prepared: Connection | None = None
        self._restores = 0
        self.read(connection)

    def forget(self) -> None:
        """A restarted server may have lost commits, and then gives out their numbers again."""
        self._seen = None

    def read(self, connection: Connection) -> Rows:
        if self._prepared is not connection:
            # Not psycopg's own prepared statements: it drops those whenever it sees fit.
            self._drop_prepared(connection)
            connection.pgconn.prepare(b"contents", self._select().encode())
            self._prepared, self._seen = connection, None
        [(snapshot,)] = connection.execute(f"SELECT {SNAPSHOT}", prepare=True)
        if snapshot == self._seen:
            return self._rows
        locked: set[int] = set()
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return self._read(connection, locked)
            except errors.LockNotAvailable:
                if time.monotonic() > deadline:
                    raise
                locked = {oid for (oid,) in connection.execute(LOCKED)}
            except (errors.UndefinedTable, errors.InvalidSchemaName):
                raise self._changed(connection) from None

    def write(self, connection: Connection, rows: Rows) -> None:
        now = self.read(connection)
        if [name for name, _ in rows.tables] != [table.name for table in self._tables]:
            raise HarnessError("the target's set-up made other tables than it did before")
        differing = [
            (table, stored)
            for table, stored, wanted, found in zip(
                self._tables, rows.stored, rows.tables, now.tables, strict=True
            )
            if wanted != found
        ]
        script = [QUIET] if differing and self._reacts else []
        script += lock([table for table, _ in differing], "EXCLUSIVE")
        for table, stored in differing:
            script += rewrite(table, stored)
        if rows.sequences:
            script.append(
                "SELECT " + ", ".join(f"setval({literal(name)}, {at})" for name, at in rows.sequences)
            )
        self._run(connection, "; ".join(script))
        self._last = [*rows.stored, *((at,) for _, at in rows.sequences)]
        self._rows, self._seen = rows, None if differing else self._seen
        self._restores += bool(differing)
        if differing and self._restores % VACUUM_EVERY == 0:
            names = ", ".join(table.name for table in self._tables)
            connection.execute(
                f"VACUUM (SKIP_LOCKED, TRUNCATE false, INDEX_CLEANUP on) {names}", prepare=False
            )

    def _read(self, connection: Connection, locked: Collection[int]) -> Rows:
        """A table that an open transaction has locked outright can't be read, so it keeps its last rows."""
        # NOWAIT, since the transaction that we would wait for is itself waiting for the proxy.
        script = lock([table for table in self._tables if table.oid not in locked], "ACCESS SHARE")
        script.append(self._select(locked) if locked else "EXECUTE contents")
        cursor = connection.execute("; ".join(script), prepare=False)
        while cursor.nextset():
            pass
        found: list[list[str]] = [[] for _ in range(len(self._all) + 2)]
        for index, text in cursor.fetchall():
            found[index].append(text)
        *contents, (shape,), (snapshot,) = found
        if shape != self._shape:
            raise self._changed(connection)
        latest = [
            old if each.oid in locked else tuple(new)
            for each, old, new in zip(self._all, self._last, contents, strict=True)
        ]
        if latest != self._last or len(self._rows.tables) != len(self._tables) or not self._rows.stored:
            count = len(self._tables)
            self._rows = Rows(
                tuple(
                    (each.name, "\n".join(sorted(new)))
                    for each, new in zip(self._tables, latest, strict=False)
                ),
                tuple((each.name, at) for each, (at,) in zip(self._sequences, latest[count:], strict=True)),
                tuple(latest[:count]),
            )
        self._last, self._seen = latest, None if locked else snapshot
        return self._rows

    def _select(self, locked: Collection[int] = ()) -> str:
        """One statement, and so one snapshot."""
        parts = [
            f"SELECT {index}, ROW(t.*)::text FROM ONLY {each.name} t"
            if each.kind == "r"
            else f"SELECT {index}, last_value || ', ' || is_called FROM {each.name}"
            for index, each in enumerate(self._all)
            if each.oid not in locked
        ]
        return " UNION ALL ".join([*parts, f"SELECT -2, {SHAPE}", f"SELECT -1, {SNAPSHOT}"])

    def _drop_prepared(self, connection: Connection) -> None:
        if connection.execute("SELECT 1 FROM pg_prepared_statements WHERE name = 'contents'").rowcount:
            connection.execute("DEALLOCATE contents")

    def _run(self, connection: Connection, script: str) -> None:
        """Time-outs never fire on a stopped clock, so locks are tried for and not waited for."""
        deadline = time.monotonic() + PATIENCE
        while script:
            try:
                connection.execute(script, prepare=False)
                return
            except errors.LockNotAvailable:
                if time.monotonic() > deadline:
                    raise HarnessError(
                        "the target keeps a writing transaction open between calls, so its rows can't be "
                        'put back: set keeps="anything" in the adapter'
                    ) from None
                time.sleep(0.002)

    def _changed(self, connection: Connection) -> HarnessError:
        now = {row[:2] + row[3:4] for row in connection.execute(RELATIONS)}
        names = sorted(
            {name for name, *_ in now ^ {(each.name, each.oid, each.columns) for each in self._all}}
        )
        return HarnessError(
            f"the target created, dropped or altered {', '.join(names) or 'a table'} after its set-up: "
            "make every table in the driver's setup()"
        )

    def _check_rights(self, connection: Connection, found: list[Relation]) -> None:
        role = connection.info.user
        for each in found:
            if each.kind == "m":
                raise Unavailable(f"{each.name} is a materialized view, whose rows can't be put back")
            if each.hidden:
                raise Unavailable(f"the role {role} needs BYPASSRLS, to read all the rows of {each.name}")
        if self._reacts:
            try:
                connection.execute(f"{QUIET}; SELECT 1")
            except errors.InsufficientPrivilege:
                raise Unavailable(
                    f"the role {role} must be able to put rows back without firing triggers: make it a "
                    f"superuser, or GRANT SET ON PARAMETER session_replication_role TO {role}"
                ) from None


def lock(tables: list[Relation], mode: str) -> list[str]:
    names = ", ".join(f"ONLY {table.name}" for table in tables)
    return [f"LOCK {names} IN {mode} MODE NOWAIT"] if tables else []


def rewrite(table: Relation, rows: tuple[str, ...]) -> list[str]:
    script = [f"DELETE FROM ONLY {table.name}"]
    if rows:
        into = f"{table.name} ({table.columns})" if table.columns else table.name
        source = f"unnest(ARRAY[{', '.join(map(literal, rows))}]::{table.name}[])"
        script.append(f"INSERT INTO {into} OVERRIDING SYSTEM VALUE SELECT {table.columns} FROM {source}")
    for trigger, mode in table.insistent:
        alter = f"ALTER TABLE ONLY {table.name}"
        script = [f"{alter} DISABLE TRIGGER {trigger}", *script, f"{alter} ENABLE {mode} TRIGGER {trigger}"]
    return script


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
