"""A database that the harness created, for one target to use."""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from aftercrash.errors import HarnessError, Unavailable
from aftercrash.sandbox import limits
from aftercrash.sandbox.postgres.cluster import verifier
from aftercrash.sandbox.postgres.rows import SESSION, Rows, Tables

GRACE = 0.5
PATIENCE = 20
TARGETS_BACKENDS = """
    FROM pg_stat_get_activity(NULL)
    WHERE datid = %s AND backend_type = 'client backend' AND application_name <> %s"""
# A backend whose lock was just granted still shows as waiting, but nothing blocks it.
BLOCKED = f"SELECT 1 {TARGETS_BACKENDS} AND wait_event_type = 'Lock' AND pg_blocking_pids(pid) <> '{{}}'"


def connect(dsn: str, **settings: Any) -> psycopg.Connection[Any]:
    try:
        return psycopg.connect(dsn, autocommit=True, **settings)
    except (psycopg.Error, UnicodeError) as error:
        reason = " ".join(str(error).split("\nMultiple connection attempts")[0].split())
        raise Unavailable(f"could not connect to PostgreSQL: {reason}") from None


class Database:
    """Made by `Server.database`. The target reaches it through the proxy, which connects to `address`."""

    def __init__(self, dsn: str, prefix: str, number: int, own_server: bool) -> None:
        self.name = f"{prefix}{number}"
        self.closed = False
        self._dsn, self._prefix, self._own_server = dsn, prefix, own_server
        self._connections: dict[str, psycopg.Connection[Any]] = {}
        self._tables: Tables | None = None
        with self._admin() as admin:
            info = admin.info
            self.address: str | tuple[str, int] = (
                (info.hostaddr, info.port) if info.hostaddr else f"{info.host}/.s.PGSQL.{info.port}"
            )
            self._role, self._password = info.user, str(conninfo_to_dict(dsn).get("password", info.password))
            if own_server:
                self._role, self._password = self.name, secrets.token_hex(16)
                create = sql.SQL("CREATE ROLE {} LOGIN PASSWORD {}")
                admin.execute(create.format(sql.Identifier(self._role), verifier(self._password)))
            self._create(admin)

    def url(self, port: int) -> str:
        """What the target connects to, when the proxy listens on `port`."""
        login = quote(self._role, safe="") + (f":{quote(self._password, safe='')}" if self._password else "")
        return f"postgresql://{login}@127.0.0.1:{port}/{self.name}?sslmode=disable"

    @property
    def connection(self) -> psycopg.Connection[Any]:
        """For readers. Ask again after `wipe` or a crash of the server, which both end it."""
        known = self._connections.get("reader")
        if known and not known.closed:
            return known
        with explained():
            return self._connected("reader", "SET timezone = 'UTC'")

    def wipe(self) -> None:
        self.disconnect()
        self._tables = None
        with self._admin() as admin:
            self._drop(admin)
            self._create(admin)

    def learn(self) -> None:
        """Note the tables and sequences that the target's set-up made."""
        with self._own() as connection:
            self._tables = Tables(connection)

    def rows(self) -> Rows:
        """All that is committed. While nothing commits, this is the same object."""
        with self._own() as connection:
            self._tables = self._tables or Tables(connection)
            return self._tables.read(connection)

    def restore(self, rows: Rows) -> None:
        with self._own() as connection:
            self._tables = self._tables or Tables(connection)
            self._tables.write(connection, rows)

    def blocked(self) -> int:
        """How many of the target's statements wait on a lock."""
        return self._count(BLOCKED)

    def drain(self) -> None:
        """Wait until the target has no backend left, since one that outlives its client may still commit."""
        began = time.monotonic()
        while self._count(f"SELECT 1 {TARGETS_BACKENDS}"):
            waited = time.monotonic() - began
            if waited > PATIENCE:
                raise Unavailable(f"PostgreSQL did not end the target's sessions within {PATIENCE} s")
            if waited > GRACE:
                self._count(f"SELECT pg_terminate_backend(pid) {TARGETS_BACKENDS}")
            time.sleep(0.0002 + waited / 8)

    def disconnect(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self.disconnect()
            # If the server can't be reached now, the guardian tries again at the end.
            with suppress(Unavailable, HarnessError), self._admin() as admin:
                self._drop(admin)
                if self._own_server:
                    admin.execute(sql.SQL("DROP ROLE {}").format(sql.Identifier(self._role)))

    def _count(self, query: str) -> int:
        with self._own() as connection:
            return connection.execute(query, [self._oid, self._prefix]).rowcount

    def _create(self, admin: psycopg.Connection[Any]) -> None:
        create = sql.SQL("CREATE DATABASE {} OWNER {} TEMPLATE template0")
        admin.execute(create.format(sql.Identifier(self.name), sql.Identifier(self._role)))
        [(self._oid,)] = admin.execute("SELECT oid::bigint FROM pg_database WHERE datname = %s", [self.name])

    def _drop(self, admin: psycopg.Connection[Any]) -> None:
        admin.execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(sql.Identifier(self.name)))

    def _connected(self, purpose: str, settings: str) -> psycopg.Connection[Any]:
        if purpose not in self._connections or self._connections[purpose].closed:
            connection = connect(
                self._dsn, dbname=self.name, application_name=self._prefix, client_encoding="utf8"
            )
            # psycopg would drop our prepared statement along with its own.
            connection.prepare_threshold = None if purpose == "harness" else 1
            connection.execute(settings)
            self._connections[purpose] = connection
        return self._connections[purpose]

    @contextmanager
    def _own(self) -> Iterator[psycopg.Connection[Any]]:
        """A connection that no reader can change the settings of."""
        with explained():
            yield self._connected("harness", SESSION)

    @contextmanager
    def _admin(self) -> Iterator[psycopg.Connection[Any]]:
        with explained(), connect(self._dsn, application_name=self._prefix) as admin:
            yield admin


@contextmanager
def explained() -> Iterator[None]:
    """For the harness's own queries. The limit is kept here, since a server that stands still keeps none."""
    try:
        with limits.time_limit(limits.HOUSEKEEPING, Unavailable, "PostgreSQL did not answer"):
            yield
    except psycopg.OperationalError as error:
        raise Unavailable(f"PostgreSQL stopped serving: {' '.join(str(error).split())}") from None
    except psycopg.Error as error:
        raise HarnessError(f"PostgreSQL refused the harness: {' '.join(str(error).split())}") from None
