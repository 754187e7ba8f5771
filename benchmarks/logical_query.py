"""Whether a windowed logical query on the reference ledger costs the same in a long history as in a short."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from psycopg.conninfo import make_conninfo

from aftercrash.api.scenario import BACKENDS
from aftercrash.sandbox.postgres.database import Database
from aftercrash.sandbox.postgres.server import Server
from aftercrash_reference.ledger import reading
from aftercrash_reference.ledger.payloads import DEPENDENCY, TOUCHED
from aftercrash_reference.storage import Json, Storage, open_storage
from benchmarks.measure import Row, rates

SIZES = (10_000, 100_000)
WINDOW = 100
QUERIES = 40


def _record(number: int) -> Json:
    """Direct and wrapped dependencies take turns with plain touches."""
    edge = {"task_id": f"task {number}", "depends_on": "task 0"}
    type, payload = [
        (DEPENDENCY, edge),
        (TOUCHED, {"kind": DEPENDENCY, "stub_original_payload": edge}),
        (TOUCHED, {}),
        (TOUCHED, {}),
    ][number % 4]
    fields = {"id": str(number), "type": type, "producer": "bench", "occurred_at": 0, "payload": payload}
    return fields | {"sequence": number + 1}


def _filled(storage: Storage, size: int) -> Callable[[], float]:
    storage.create()
    # File reads whole commits, so the window and the record before it get one of an ordinary size.
    for part in (range(size - 2 * WINDOW), range(size - 2 * WINDOW, size)):
        with storage.locked():
            storage.write({}, [_record(number) for number in part])

    def query() -> float:
        for _ in range(QUERIES):
            if len(reading.query(storage, DEPENDENCY, after=size - WINDOW)) != WINDOW // 2:
                raise SystemExit("the query missed records")
        return QUERIES

    return query


def _direct(database: Database) -> str:
    """A DSN that leads to the server's own socket, with no proxy between."""
    return make_conninfo(database.url(5432), host=str(Path(str(database.address)).parent))


def query() -> Iterator[Row]:
    for backend in BACKENDS:
        with ExitStack() as stack:
            root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            server = (
                stack.enter_context(closing(Server(None, False, print))) if backend == "postgresql" else None
            )
            queries = []
            for size in SIZES:
                (folder := root / str(size)).mkdir()
                dsn = _direct(stack.enter_context(closing(server.database()))) if server else ""
                queries.append(
                    _filled(stack.enter_context(closing(open_storage(backend, folder, dsn))), size)
                )
            short, long = (1000 / rate for rate in rates(*queries, rounds=7))
        name = f"The last {WINDOW} of {SIZES[1]:,} records on {backend}, by logical type"
        yield Row(name, f"{long:.2f} ms", f"{short:.2f} ms of {SIZES[0]:,}", long / short)
