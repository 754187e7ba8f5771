"""The PostgreSQL server of a run: our own, the user's, or one in a container."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from aftercrash.api.context import EPOCH
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.sandbox.guarded import Guarded
from aftercrash.sandbox.postgres import cleanup
from aftercrash.sandbox.postgres.cluster import Cluster
from aftercrash.sandbox.postgres.database import Database, connect, explained
from aftercrash.targets.cache import Say

IMAGE = "postgres:17"
OLDEST = 14
ENCRYPTED = {
    "sslmode": ("PGSSLMODE", {"require", "verify-ca", "verify-full"}),
    "sslrootcert": ("PGSSLROOTCERT", {"system"}),
    "gssencmode": ("PGGSSENCMODE", {"require"}),
    "channel_binding": ("PGCHANNELBINDING", {"require"}),
}
NO_TLS = "aftercrash finds its points by reading the wire, so it can't use TLS"


@contextmanager
def shared_server(option: str | None, image: str | None, say: Say) -> Iterator[str | None]:
    """The DSN that `--postgres` stands for, or None if each worker is to start its own server."""
    if image and option != "docker":
        raise HarnessError("--postgres-image needs --postgres docker")
    if option == "docker":
        with container(image or IMAGE, say) as dsn:
            yield checked(dsn, say)
    else:
        yield checked(option, say) if option else None


class Server:
    """One worker's hold on a server. With no DSN it starts a private one."""

    def __init__(self, dsn: str | None, moving_clock: bool, say: Say) -> None:
        if dsn and moving_clock:
            raise Unavailable(
                "this target reads PostgreSQL's clock, which can be moved only on a server that "
                "aftercrash starts: leave out --postgres"
            )
        self.own = dsn is None
        self._moving_clock = moving_clock
        self._prefix = f"aftercrash_{secrets.token_hex(8)}_"
        self._databases: list[Database] = []
        self._created = 0
        self._cluster = None
        with ExitStack() as undo:
            if dsn is None:
                self._cluster = undo.enter_context(closing(Cluster(moving_clock, say)))
                dsn = self._cluster.dsn
            else:
                undo.callback(Guarded(**cleanup.last("drop_databases", dsn=dsn, prefix=self._prefix)).close)
            self._dsn = dsn
            if moving_clock:
                self._check_clock()
            self._undo = undo.pop_all()

    def database(self) -> Database:
        self._created += 1
        self._databases = [each for each in self._databases if not each.closed]
        self._databases.append(Database(self._dsn, self._prefix, self._created, self.own))
        return self._databases[-1]

    def crash(self) -> None:
        """Kill every process of the server, start it again, and wait until it has recovered."""
        if self._cluster is None:
            raise Unavailable("only a server that aftercrash starts is ever killed: leave out --postgres")
        self._cluster.crash()
        for database in self._databases:
            database.disconnect()

    def set_clock(self, unix_seconds: int) -> None:
        """Stop the server's clock at this time."""
        if self._cluster is None or not self._moving_clock:
            raise HarnessError("this server's clock can't be moved: set database_clock=True in the adapter")
        self._cluster.set_clock(unix_seconds)

    def close(self) -> None:
        with self._undo:
            for database in self._databases:
                database.close()

    def _check_clock(self) -> None:
        with explained(), connect(self._dsn) as admin:
            for moment in (EPOCH + 1, EPOCH):
                self.set_clock(moment)
                if admin.execute("SELECT extract(epoch FROM clock_timestamp())").fetchone() != (moment,):
                    raise Unavailable("libfaketime does not move this PostgreSQL's clock")


def checked(dsn: str, say: Say) -> str:
    """A complete DSN for plain connections to the one server that `dsn` leads to."""
    try:
        given = conninfo_to_dict(dsn)
    except (psycopg.Error, ValueError):
        # The parser's own message quotes the text, password and all.
        raise HarnessError(
            "--postgres takes `docker` or a DSN such as postgresql://USER@HOST/DATABASE"
        ) from None
    if (
        "@" in str(given.get("host", "")).lstrip("@")
        or not str(given.get("port", 0)).replace(",", "").isdigit()
    ):
        raise HarnessError(
            "--postgres has a malformed host or port: percent-encode any @ or / in the password"
        )
    refuse_encryption({key: given.get(key, os.environ.get(name)) for key, (name, _) in ENCRYPTED.items()})
    dsn = make_conninfo(dsn, connect_timeout=given.get("connect_timeout", 10))
    with explained(), connect(dsn) as admin:
        info, was_encrypted = admin.info, admin.pgconn.ssl_in_use
        # A service file may ask for more than the DSN itself does.
        refuse_encryption(
            {each.keyword.decode(): each.val and each.val.decode() for each in admin.pgconn.info}
        )
        if info.server_version < OLDEST * 10000:
            raise Unavailable(
                f"PostgreSQL {OLDEST} or later is needed, and this is {info.server_version // 10000}"
            )
        may_create = "SELECT rolsuper OR rolcreatedb FROM pg_roles WHERE rolname = current_user"
        if admin.execute(may_create).fetchone() != (True,):
            raise Unavailable(
                f"the role {info.user} needs CREATEDB: aftercrash works only in databases of its own"
            )
        found = {"host": info.host, "hostaddr": info.hostaddr, "port": str(info.port), "user": info.user}
        plain = make_conninfo(dsn, **found, password=info.password, sslmode="disable", gssencmode="disable")
    if was_encrypted:
        # Said first, since the very next connection sends credentials in the clear.
        say(f"Connections to {found['host']} are not encrypted: {NO_TLS}")
        try:
            connect(plain).close()
        except Unavailable:
            raise Unavailable(f"this server accepts only encrypted connections, and {NO_TLS}") from None
    return plain


def refuse_encryption(settings: dict[str, object]) -> None:
    for key, (_, demands) in ENCRYPTED.items():
        if settings.get(key) in demands:
            raise HarnessError(f"--postgres asks for {key}={settings[key]}, but {NO_TLS}. Use a local server")


@contextmanager
def container(image: str, say: Say) -> Iterator[str]:
    from testcontainers.community.postgres import PostgresContainer

    run, password = secrets.token_hex(8), secrets.token_hex(16)
    # testcontainers' own reaper is often switched off, so the guardian is what removes the container.
    with closing(Guarded(**cleanup.last("remove_containers", run=run))):
        try:
            server = PostgresContainer(image, username="aftercrash", password=password, driver=None)
        except Exception as error:
            raise Unavailable(f"--postgres docker needs a Docker engine, and none answers: {error}") from None
        say(f"Starting {image} in Docker")
        try:
            server.with_kwargs(labels={cleanup.LABEL: run}).with_command("postgres -c fsync=off").start()
            dsn = server.get_connection_url()
        except Exception as error:
            raise Unavailable(f"could not start {image}: {str(error).replace(password, '***')}") from None
        yield dsn
