"""Drives PgQueuer's own QueueManager. The driver chooses when a poll reaches the database, and moves the timers."""

from __future__ import annotations

import asyncio
import logging
import uuid
from collections.abc import Awaitable
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple
from unittest import mock

import asyncpg
from pgqueuer import errors
from pgqueuer.db import AsyncpgPoolDriver
from pgqueuer.qm import QueueManager
from pgqueuer.queries import Queries

if TYPE_CHECKING:
    from aftercrash import Context

Reply = dict[str, Any]
BROKEN = (asyncpg.PostgresConnectionError, asyncpg.InterfaceError, ConnectionError)
POLL_SECONDS, QUIET_TURNS = 2, 20


class Run(NamedTuple):
    job: str
    manager: object
    order: asyncio.Future[str]


class Database(AsyncpgPoolDriver):  # type: ignore[misc]
    """Runs statements one at a time, and notes those in flight, so that a call can wait for its work."""

    def __init__(self, pool: Any) -> None:
        super().__init__(pool)
        self.flying: set[asyncio.Future[None]] = set()
        self.broken = False
        self.turn = asyncio.Lock()

    async def _watch(self, statement: Awaitable[Any]) -> Any:
        landed: asyncio.Future[None] = asyncio.Future()
        self.flying.add(landed)
        try:
            async with self.turn:
                return await statement
        except BROKEN:
            self.broken = True
            raise
        finally:
            self.flying.remove(landed)
            landed.set_result(None)

    async def fetch(self, *args: Any) -> Any:
        return await self._watch(super().fetch(*args))

    async def execute(self, *args: Any) -> Any:
        return await self._watch(super().execute(*args))

    async def notify(self, *args: Any) -> Any:
        return await self._watch(super().notify(*args))

    async def add_listener(self, *args: Any) -> Any:
        return await self._watch(super().add_listener(*args))


async def _connect(dsn: str) -> Database:
    async def keep(connection: Any) -> None:
        """The pool's usual reset would double the statements."""

    return Database(await asyncpg.create_pool(dsn, min_size=0, max_size=2, reset=keep, ssl=False))


class Driver:
    ahead = 0.0
    """How far this process has run its timers forward. A worker that is not told to stands still."""

    @staticmethod
    def preload(ctx: Context) -> None:
        logging.disable()
        ctx.follow_clock("asyncio", lambda real: real + Driver.ahead)

    @staticmethod
    async def setup(ctx: Context) -> None:
        await Queries(await _connect(ctx.dsn)).install()

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.modern = not ctx.release.startswith("0.")
        self.timeout = timedelta(seconds=ctx.options["timeout"])
        # The first digit names the actor, for the reader.
        self.id = uuid.UUID(ctx.actor[0] + uuid.uuid4().hex[1:])
        self.databases: list[Database] = []
        self.manager: Any = None
        self.tasks: list[asyncio.Task[None]] = []
        self.running: list[Run] = []
        self.may_poll = self.stopping = False

    async def _queries(self) -> Any:
        if not self.databases:
            self.databases.append(await _connect(self.ctx.dsn))
        return Queries(self.databases[0])

    async def clock(self) -> float:
        rows = await (await self._queries()).driver.fetch("SELECT extract(epoch FROM now()) AS now")
        return float(rows[0]["now"])

    async def enqueue(self, job: str, entrypoint: str, priority: int, due: int, key: str) -> Reply:
        queries = await self._queries()
        return await self._ask(
            queries.enqueue(entrypoint, job.encode(), priority, timedelta(seconds=due), key)
        )

    async def cancel(self, job: str) -> Reply:
        return await self._ask(self._manage("mark_job_as_cancelled", job))

    async def requeue(self, job: str) -> Reply:
        return await self._ask(self._manage("requeue_jobs", job))

    async def _manage(self, method: str, job: str) -> None:
        queries = await self._queries()
        rows = await queries.driver.fetch("SELECT id FROM pgqueuer WHERE payload = $1", job.encode())
        await getattr(queries, method)([row["id"] for row in rows])

    async def _ask(self, call: Awaitable[object]) -> Reply:
        try:
            await call
        except (errors.DuplicateJobError, asyncpg.UniqueViolationError):
            return {"error": "duplicate"}
        except BROKEN:
            pass
        return await self._pass(0) or {"ok": True}

    async def poll(self, entrypoints: list[str], stopping: bool) -> Reply:
        self.may_poll, self.stopping = True, stopping
        if self.manager is None:
            await self._start(entrypoints)
        unknown = await self._pass(0) or (await self._pass(POLL_SECONDS) if self.may_poll else None)
        self.may_poll = False
        if stopping:
            self.manager = None
        # A manager can't know what an earlier one is still draining.
        twice = len({(run.job, id(run.manager)) for run in self.running}) < len(self.running)
        return unknown or {"running": sorted({run.job for run in self.running}), "twice": twice or None}

    async def heartbeat(self) -> Reply:
        """Run the worker's timers for most of a time-out: to its next beat, and then to the flush."""
        timeout = self.timeout.total_seconds()
        beat, flush = await self._pass(0.5 * timeout), await self._pass(0.31 * timeout)
        if beat or flush:
            await self._pass(0.16 * timeout)
        return beat or flush or {"ok": True}

    async def finish(self, job: str, how: str) -> Reply:
        if not (runs := [run for run in self.running if run.job == job]):
            return {"error": "not running"}
        unknown = None
        for run in runs:
            self.running.remove(run)
            run.order.set_result(how)
            # A retry is written at once. Any other end waits in a buffer, which tries again if its write breaks.
            unknown = await self._pass(0) or unknown
            while await self._pass(POLL_SECONDS):
                pass
        return unknown if unknown and how == "retry" else {"ok": True}

    async def _pass(self, seconds: float) -> Reply | None:
        """Move the event loop's timers on, and wait until nothing is left to do. Says if a connection broke."""
        Driver.ahead += seconds
        quiet = 0
        while quiet < QUIET_TURNS:
            flying = set().union(*(database.flying for database in self.databases))
            quiet = 0 if flying else quiet + 1
            await (asyncio.wait(flying) if flying else asyncio.sleep(0))
        if not any(database.broken for database in self.databases):
            return None
        for database in self.databases:
            database.broken = False
        # As a supervisor would, let this manager drain, and start another for the next poll.
        if self.manager:
            self.manager.shutdown.set()
            self.manager = None
        return {"unknown": "a connection broke"}

    async def _start(self, entrypoints: list[str]) -> None:
        self.databases.append(database := await _connect(self.ctx.dsn))
        takes_queries = "connection" not in QueueManager.__dataclass_fields__
        manager = self.manager = QueueManager(Queries(database) if takes_queries else database)
        with self.ctx.fixture("the hook that names a worker"):
            mock.patch.object(manager, "queue_manager_id", self.id).start()
        dequeue = manager.queries.dequeue

        async def dequeue_if_asked(*args: Any, **options: Any) -> Any:
            if not self.may_poll:
                return []
            self.may_poll = False
            if self.stopping:
                manager.shutdown.set()
            return await dequeue(*args, **options)

        async def handle(job: Any) -> None:
            await self._handle(Run(job.payload.decode(), manager, asyncio.Future()))

        manager.queries.dequeue = dequeue_if_asked
        # This only reads the catalog, and would be most of the cost of a trace.
        manager.verify_structure = lambda: asyncio.sleep(0)
        for name in entrypoints:
            holds = {"on_failure": "hold"} if name == self.ctx.options["holds"] else {}
            settings = holds if self.modern else {"retry_timer": self.timeout}
            manager.entrypoint(name, concurrency_limit=self.ctx.options["limits"][name], **settings)(handle)
        timeout = {"heartbeat_timeout": self.timeout} if self.modern else {}
        cap = self.ctx.options["caps"].get(entrypoints[0])
        run = manager.run(
            timedelta(seconds=POLL_SECONDS), self.ctx.options["batch"], max_concurrent_tasks=cap, **timeout
        )
        self.tasks.append(asyncio.create_task(run))

    async def _handle(self, run: Run) -> None:
        self.running.append(run)
        how = await run.order
        if how == "raise":
            raise RuntimeError("the job was told to fail")
        if how == "retry":
            raise errors.RetryRequested(delay=timedelta(seconds=self.ctx.options["delay"]))
        if how == "interrupt" and (task := asyncio.current_task()):
            task.cancel()
            await asyncio.sleep(0)
