"""Lends psycopg to LoopX's daemon, which ships no PostgreSQL driver. node/postgres.mjs is the other end.

Each client socket stands for one pooled connection, and carries one line of JSON for each query and answer.
"""

from __future__ import annotations

import json
import os
import secrets
import select
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from psycopg.pq.abc import PGconn

    from aftercrash import Context

_running: list[subprocess.Popen[bytes]] = []


def start(python: str, dsn: str) -> str:
    """Start the bridge, which ends when its caller does. Return "port:token"."""
    token = secrets.token_hex(16)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = subprocess.Popen(
            [python, "-P", __file__, str(listener.fileno())],
            env={k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | {"DSN": dsn, "TOKEN": token},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[listener.fileno()],
        )
        _running.append(process)
        return f"{listener.getsockname()[1]}:{token}"


@contextmanager
def watched(ctx: Context) -> Iterator[None]:
    """To LoopX, a bridge that broke is a database that is down. What it then says must not be judged."""
    try:
        yield
    finally:
        with ctx.fixture("the bridge to PostgreSQL"):
            for process in _running:
                # It prints only as it ends.
                if process.stdout and select.select([process.stdout], [], [], 0)[0]:
                    raise EOFError(f"its process ended\n{process.stdout.read().decode()}")


def _serve(client: socket.socket) -> None:
    database: PGconn | None = None
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with client, client.makefile("rb") as lines, _ending_on_failure(), suppress(OSError, ValueError):
        from psycopg import OperationalError, pq

        if not secrets.compare_digest(lines.readline(100).strip(), os.environ["TOKEN"].encode()):
            return
        for line in lines:
            text, values, first = json.loads(line)
            # As a pool does, replace a connection that ended while it was idle, but never one in use.
            if database is None or (first and _ended(database)):
                database = pq.PGconn.connect(os.environ["DSN"].encode())
            try:
                answer = _query(database, text, values)
            except OperationalError as error:
                answer = {"error": str(error)}
            client.sendall(json.dumps(answer).encode() + b"\n")
    if database is not None:
        database.finish()  # PostgreSQL rolls back what a dead client left open.


def _ended(database: PGconn) -> bool:
    return bool(database.status or select.select([database.socket], [], [], 0)[0])


def _query(database: PGconn, text: str, values: list[str | None] | None) -> dict[str, Any]:
    if values:
        result = database.exec_params(text.encode(), [v if v is None else v.encode() for v in values])
    else:
        result = database.exec_(text.encode())
    if result.error_message:
        return {
            "error": result.error_message.decode(),
            "code": (result.error_field(ord("C")) or b"").decode(),
        }
    columns = range(result.nfields)
    cells = [[result.get_value(row, column) for column in columns] for row in range(result.ntuples)]
    return {
        "columns": [[(result.fname(column) or b"").decode(), result.ftype(column)] for column in columns],
        "rows": [[cell if cell is None else cell.decode() for cell in row] for row in cells],
        "count": result.command_tuples,
    }


def _accept(listener: socket.socket) -> None:
    while True:
        threading.Thread(target=_serve, args=[listener.accept()[0]], daemon=True).start()


@contextmanager
def _ending_on_failure() -> Iterator[None]:
    """Tell of a failure before the client sees its connection end, so that `watched` can't miss it."""
    try:
        yield
    except Exception:
        print(traceback.format_exc(), flush=True)
        os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_accept, args=[socket.socket(fileno=int(sys.argv[1]))], daemon=True).start()
    sys.stdin.read()
