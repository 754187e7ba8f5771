"""What a guardian runs last, for leftovers that are neither processes nor files."""

from __future__ import annotations

import ctypes
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

IPC_RMID = 0
LABEL = "aftercrash.run"


def last(job: str, **orders: str) -> dict[str, Any]:
    """The keywords of Guarded that run a function of this file. Its input, unlike argv, is private."""
    return {"last": [sys.executable, "-P", __file__, job], "last_input": json.dumps(orders)}


def release_memory(data: str) -> None:
    """Have a server's System V segment vanish with its last process, since a killed server leaves it.

    A dead server's libfaketime leaves two files of shared memory, which go too.
    """
    with (
        suppress(OSError, IndexError),
        open(f"{data}/postmaster.pid") as pid_file,
        open("/proc/sysvipc/shm") as table,
    ):
        lines = pid_file.read().splitlines()
        creator, segment = lines[0], lines[6].split()[1]
        if any((row[1], row[4]) == (segment, creator) for row in map(str.split, table)):
            ctypes.CDLL(None).shmctl(int(segment), IPC_RMID, None)
        if not Path("/proc", creator).exists():
            for name in ("faketime_shm_", "sem.faketime_sem_"):
                Path("/dev/shm", name + creator).unlink(missing_ok=True)


def drop_databases(dsn: str, prefix: str) -> None:
    """Drop the databases that one Server created. Its prefix is random, so no other database has it."""
    import psycopg
    from psycopg import sql

    with psycopg.connect(dsn, autocommit=True) as admin:
        # A CREATE DATABASE may still be on its way.
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = %s",
            [prefix],
        )
        ours = admin.execute("SELECT datname FROM pg_database WHERE starts_with(datname, %s)", [prefix])
        for (name,) in ours.fetchall():
            admin.execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(sql.Identifier(name)))


def remove_containers(run: str) -> None:
    from testcontainers.core.docker_client import DockerClient

    for container in DockerClient().client.containers.list(all=True, filters={"label": f"{LABEL}={run}"}):
        container.remove(force=True, v=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](**json.load(sys.stdin))
