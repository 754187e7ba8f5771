"""A private PostgreSQL server: a copy of a cached cluster, on a socket in a guarded folder."""

from __future__ import annotations

import base64
import hashlib
import hmac
import json
import os
import re
import secrets
import shutil
import stat
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from aftercrash.api.context import EPOCH
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.sandbox import bpf, limits
from aftercrash.sandbox.guarded import Guarded, scratch_root
from aftercrash.sandbox.postgres import cleanup, no_timers
from aftercrash.targets import cache, programs
from aftercrash.targets.cache import Say
from aftercrash.unix import pwd

SUPERUSER = "aftercrash"
PATIENCE = 60
SETITIMER = {"x86_64": 38, "aarch64": 103}
INITDB = ("--no-sync", "--encoding=UTF8", "--locale=C", "--auth=trust", "--wal-segsize=1", "-U", SUPERUSER)
NOT_FOR_SERVING = re.compile(
    r"/prefix/(include|conda-meta|bin/(?!(postgres|initdb)$)[^/]+|lib/[^/]+\.a|share/(doc|man|locale|terminfo))$"
)
SETTINGS = {
    "listen_addresses": "",
    "port": "5432",
    "timezone": "UTC",
    # Killing the server keeps the page cache, so syncs add nothing; a commit must still write its log.
    "fsync": "off",
    "synchronous_commit": "on",
    "full_page_writes": "off",
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "max_wal_size": "32MB",
    "min_wal_size": "4MB",
    "shared_buffers": "32MB",
    "dynamic_shared_memory_type": "mmap",
    # Ends a backend that waits on a lock after its client has died.
    "client_connection_check_interval": "20ms",
    "autovacuum": "off",
    "jit": "off",
    "log_min_messages": "log",
    "log_checkpoints": "off",
    "log_min_error_statement": "panic",
}


class Cluster:
    def __init__(self, moving_clock: bool, say: Say) -> None:
        self._user = unprivileged()
        with ExitStack() as undo:
            self._log = undo.enter_context(TemporaryFile())
            release = cleanup.last("release_memory", data="server/data")
            self._guarded = Guarded(self._log.fileno(), root=place_for_server(), **release)
            undo.callback(self._guarded.close)
            self._home = self._guarded.folder / "server"
            self._data = self._home / "data"
            self._clock = self._guarded.folder / "clock"
            self._home.mkdir(0o700)
            if self._user:
                self._guarded.folder.chmod(0o711)
                self._give(self._home)
            self._env = {"PATH": os.defpath, "TZ": "UTC", "LC_ALL": "C"}
            self._fill(say)
            if moving_clock:
                self._fake_time(say)
            password = secrets.token_hex(16)
            # Every setting that a PG* variable could supply is given, so that none leads elsewhere.
            self.dsn = make_conninfo(
                f"hostaddr='' port=5432 user={SUPERUSER} dbname=postgres sslmode=disable gssencmode=disable "
                "channel_binding=disable target_session_attrs=any options=''",
                host=str(self._home),
                password=password,
            )
            with (
                self._start() as admin,
                limits.time_limit(PATIENCE, Unavailable, "PostgreSQL did not answer"),
            ):
                # The proxy opens this socket to every local user, so no role may go without a password.
                admin.execute(sql.SQL("ALTER ROLE CURRENT_USER PASSWORD {}").format(verifier(password)))
                (self._data / "pg_hba.conf").write_text("local all all password\n")
                admin.execute("SELECT pg_reload_conf()")
            self.close = undo.pop_all().close

    def crash(self) -> None:
        self._guarded.kill()
        cleanup.release_memory(str(self._data))
        for stale in (self._data / "postmaster.pid", self._home / ".s.PGSQL.5432.lock"):
            stale.unlink(missing_ok=True)
        self._start().close()

    def set_clock(self, unix_seconds: int) -> None:
        fresh = self._clock.with_suffix(".new")
        fresh.write_text(time.strftime("%Y-%m-%d %H:%M:%S\n", time.gmtime(unix_seconds)))
        fresh.chmod(0o644)
        fresh.replace(self._clock)

    def _fill(self, say: Say) -> None:
        """Find the programs, and make the data folder."""
        local = self._local = programs.local_postgres(**self._user)
        original = self._bin = local or programs.downloaded_postgres(say) / "bin"
        if not local and self._user and not programs.version_of(original / "initdb", **self._user):
            # The cache is closed to the server's user, and its mode is not ours to change.
            self._copy(original.parent, self._home / "programs", leave_out=NOT_FOR_SERVING)
            self._bin = self._home / "programs/bin"
        status = (original / "postgres").stat()
        cached = cache.place("clusters", "postgresql", str(original), status.st_size, status.st_mtime, INITDB)

        def build() -> dict[str, Any]:
            fresh = self._home / "fresh"
            try:
                initdb = [*self._command("initdb"), *INITDB, str(fresh)]
                cache.run("PostgreSQL's initdb failed", initdb, env=self._env, cwd=self._home, **self._user)
            except HarnessError as error:
                raise Unavailable(str(error)) from None
            shutil.copytree(fresh, cached / "data")
            shutil.rmtree(fresh)
            return {"size": size_of(cached / "data")}

        cache.built(cached, build, lambda facts: facts["size"] == size_of(cached / "data"))
        self._copy(cached / "data", self._data)

    def _command(self, name: str) -> list[str]:
        return [f"{self._bin}/{name}"] if self._local else programs.from_prefix(self._bin.parent, name)

    def _fake_time(self, say: Say) -> None:
        self.set_clock(EPOCH)
        library = self._home / "faketime.so"
        self._give(shutil.copyfile(programs.faketime(say), library))
        self._env |= {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self._clock),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_DISABLE_SHM": "1",
            "NO_FAKE_STAT": "1",
        }

    def _copy(self, source: str | Path, to: str | Path, leave_out: re.Pattern[str] | None = None) -> None:
        """Copy a tree for the server's user. It is ours until it is whole."""
        os.mkdir(to, 0o700)
        for entry in os.scandir(source):
            copy = f"{to}/{entry.name}"
            if leave_out and leave_out.search(entry.path):
                continue
            if entry.is_dir(follow_symlinks=False):
                self._copy(entry.path, copy, leave_out)
            else:
                # Only programs need their modes.
                self._give(
                    (shutil.copy if leave_out else shutil.copyfile)(entry.path, copy, follow_symlinks=False)
                )
        self._give(to)

    def _give(self, path: str | Path) -> None:
        if self._user:
            os.chown(path, self._user["user"], self._user["group"], follow_symlinks=False)

    def _start(self) -> psycopg.Connection[Any]:
        settings = SETTINGS | {"unix_socket_directories": f'"{self._home}"'}
        command = [*self._command("postgres"), "-D", str(self._data)]
        command += [f"--{name}={value}" for name, value in settings.items()]
        popen = {"env": self._env, **self._user}
        if self._clock.exists():
            silent = bpf.assemble([(SETITIMER[bpf.MACHINE], [bpf.refuse(0)])])
            launcher = [sys.executable, "-I", "-S", no_timers.__file__, silent.hex(), json.dumps(popen)]
            command, popen = [*launcher, *command], {}
        pid = self._guarded.start(command, **popen)
        deadline = time.monotonic() + PATIENCE
        while os.path.exists(f"/proc/{pid}") and time.monotonic() < deadline:
            with suppress(OSError, psycopg.OperationalError):
                if (self._data / "postmaster.pid").read_text().split()[-1:] == ["ready"]:
                    cleanup.release_memory(str(self._data))
                    return psycopg.connect(self.dsn, autocommit=True, connect_timeout=PATIENCE)
            time.sleep(0.003)
        self._log.seek(0)
        last_words = self._log.read()[-600:].decode(errors="replace").strip()
        raise Unavailable(f"PostgreSQL did not start: {last_words}")


def unprivileged() -> dict[str, Any]:
    """Keywords of Popen for the account that runs the server, which refuses to be root."""
    if os.geteuid():
        return {}
    for name in ("nobody", "postgres", "daemon"):
        with suppress(KeyError):
            account = pwd.getpwnam(name)
            return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    raise Unavailable("PostgreSQL won't run as root, and there is no user nobody: use --postgres DSN")


def place_for_server() -> Path:
    """A folder that any user can pass through, that may hold programs, and whose name suits a socket."""
    for root in (scratch_root().resolve(), Path(gettempdir()).resolve(), Path("/tmp"), Path("/var/tmp")):
        if (
            re.fullmatch(r"[\w./-]{1,56}", str(root), re.ASCII)
            and os.access(root, os.W_OK)
            and not os.statvfs(root).f_flag & os.ST_NOEXEC
            and (os.geteuid() or all(each.stat().st_mode & stat.S_IXOTH for each in (root, *root.parents)))
        ):
            return root
    raise Unavailable("PostgreSQL needs a short, open folder that may hold programs: set TMPDIR to one")


def verifier(password: str) -> str:
    """A SCRAM secret of one round. The password is random, so more rounds would only slow each connection."""
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    stored = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = (salt, stored, hmac.digest(salted, b"Server Key", "sha256"))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*(base64.b64encode(part).decode() for part in parts))


def size_of(folder: str | Path) -> int:
    return sum(
        size_of(each.path) + 1 if each.is_dir() else each.stat().st_size + 1 for each in os.scandir(folder)
    )
