"""A database's committed contents, read and put back. They are PostgreSQL's part of an image."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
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
    SET timezone = 'UTC'; SET datestyle = 'ISO, YMD'; SET intervalstyle = postgres; SET bytea_output = hex;
    SET extra_float_digits = 3; SET standard_conforming_strings = on; SET row_security = off; SET jit = off;
    SET max_parallel_workers_per_gather = 0; SET default_transaction_isolation = 'read committed';
    SET statement_timeout = 0; SET lock_timeout = '20s'"""
SNAPSHOT = "pg_current_snapshot()::text"
# 16384 is the first id that PostgreSQL does not keep for itself.
USERS = "c.oid >= 16384 AND c.relkind IN ('r', 'S', 'm') AND c.relpersistence <> 't'"
SHAPE = f"""(
    SELECT coalesce(string_agg(c.oid || ':' || c.relnatts, ' ' ORDER BY c.oid), '')
    FROM pg_class c WHERE {USERS})"""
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
SHAPE_ROW, SNAPSHOT_ROW = -1, -2
QUIET = "SET LOCAL session_replication_role = replica"


@dataclass(frozen=True)
class Rows:
    tables: tuple[tuple[str, str], ...]
    """Each table's name, and its rows as sorted lines."""
    sequences: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    """Each sequence's name and position. They move without a commit, so they tell no states apart."""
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
        self._rows: Rows | None = None
        self._seen: str | None = None
        """The server's snapshot when `_rows` was read. It changes with every commit."""
        self._prepared: Connection | None = None
        self._restores = 0
        self.read(connection)

    def read(self, connection: Connection) -> Rows:
        # A restarted server may have lost commits, and then shows an old snapshot again.
        if self._rows and self._seen and self._prepared is connection:
            [(snapshot,)] = connection.execute(f"SELECT {SNAPSHOT}")
            if snapshot == self._seen:
                return self._rows
        locked: set[int] = set()
        for _ in attempts("read"):
            try:
                return self._read(connection, locked)
            except errors.LockNotAvailable:
                locked = {oid for (oid,) in connection.execute(LOCKED)} if self._rows else set()
            except (errors.UndefinedTable, errors.InvalidSchemaName):
                break
        raise self._changed(connection)

    def write(self, connection: Connection, rows: Rows) -> None:
        now = self.read(connection)
        if [name for name, _ in rows.tables] != [table.name for table in self._tables]:
            raise HarnessError("the target's set-up made other tables than it did before")
        differing = [index for index, table in enumerate(rows.tables) if table != now.tables[index]]
        script = [QUIET] if differing and self._reacts else []
        script += lock([self._tables[index] for index in differing], "EXCLUSIVE")
        for index in differing:
            script += rewrite(self._tables[index], rows.stored[index])
        # Always, since a sequence moves even in a transaction that has not ended.
        script += [f"SELECT setval({literal(name)}, {position})" for name, position in rows.sequences]
        if not script:
            return
        for _ in attempts("put back"):
            with suppress(errors.LockNotAvailable):
                connection.execute("; ".join(script))
                break
        self._rows, self._seen = rows, None
        self._restores += bool(differing)
        if differing and self._restores % VACUUM_EVERY == 0:
            names = ", ".join(table.name for table in self._tables)
            connection.execute(f"VACUUM (SKIP_LOCKED, TRUNCATE false, INDEX_CLEANUP on) {names}")

    def _read(self, connection: Connection, locked: Collection[int]) -> Rows:
        """What an open transaction has locked outright can't be read, and stays as it was last seen."""
        script = lock([table for table in self._tables if table.oid not in locked], "ACCESS SHARE")
        if not locked and self._prepared is not connection:
            script += ["DEALLOCATE ALL", f"PREPARE contents AS {self._select()}"]
        cursor = connection.execute(
            "; ".join([*script, self._select(locked) if locked else "EXECUTE contents"])
        )
        found: defaultdict[int, list[str]] = defaultdict(list)
        for oid, text in cursor.set_result(-1).fetchall():
            found[oid].append(text)
        if found[SHAPE_ROW] != [self._shape]:
            raise self._changed(connection)
        last = self._rows
        stored = tuple(
            last.stored[index] if last and table.oid in locked else tuple(found[table.oid])
            for index, table in enumerate(self._tables)
        )
        sequences = tuple(
            last.sequences[index] if last and each.oid in locked else (each.name, found[each.oid][0])
            for index, each in enumerate(self._sequences)
        )
        if last is None or (stored, sequences) != (last.stored, last.sequences):
            named = zip(self._tables, stored, strict=True)
            last = Rows(
                tuple((table.name, "\n".join(sorted(rows))) for table, rows in named), sequences, stored
            )
        self._rows, self._seen = last, None
        if not locked:
            self._prepared, self._seen = connection, found[SNAPSHOT_ROW][0]
        return last

    def _select(self, locked: Collection[int] = ()) -> str:
        """One statement, and so one snapshot."""
        row = {"r": "ROW(t.*)::text", "S": "last_value || ', ' || is_called"}
        parts = [
            f"SELECT {each.oid}, {row[each.kind]} FROM ONLY {each.name} t"
            for each in self._all
            if each.oid not in locked
        ]
        parts += [f"SELECT {SHAPE_ROW}, {SHAPE}", f"SELECT {SNAPSHOT_ROW}, {SNAPSHOT}"]
        return " UNION ALL ".join(parts)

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


def attempts(verb: str) -> Iterator[None]:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        yield
        time.sleep(0.0005)
    raise HarnessError(
        f"the target's rows can't be {verb}, because it keeps a writing transaction open between calls"
    )


def lock(tables: list[Relation], mode: str) -> list[str]:
    """Never waits: the holder may be waiting for the proxy, and no time-out fires on a stopped clock."""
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
