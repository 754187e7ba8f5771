"""Drives DBOS: actors "a" and "b" are executors, and "client" is a DBOSClient."""

from __future__ import annotations

import logging
import sqlite3
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import dbos
import sqlalchemy
from dbos import DBOS, DBOSClient, SetWorkflowID
from sqlalchemy.exc import OperationalError

from .admin import Admin
from .timers import Alarm, Timers

if TYPE_CHECKING:
    from aftercrash import Context

Reply = dict[str, Any]
QUEUE, VERSION = "jobs", "1"
OK = {"ok": True}
ID_TAKEN = (dbos.error.MaxRecoveryAttemptsExceededError, dbos.error.DBOSConflictingWorkflowError)
"""The refusals of an id that DBOS gave up on, or that another function has. Like any repeat, they start nothing."""
timers, admin = Timers(), Admin()


@dataclass
class Run:
    workflow: str
    alarm: Alarm
    thread: threading.Thread = field(default_factory=threading.current_thread)
    seen: list[str] = field(default_factory=list)
    fail: bool = False


class Application:
    """The workflow under test. It runs a program, and stands still wherever the model can."""

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.runs: list[Run] = []
        self.started = 0
        self.step = DBOS.step(name="step")(self._step_body(streams=False))
        retried = DBOS.step(name="retried step", retries_allowed=True, interval_seconds=0, max_attempts=20)
        self.retried_step = retried(self._step_body(streams=True))

        def program(operations: list[str]) -> list[str]:
            return self._run(operations)

        def limited_program(operations: list[str]) -> list[str]:
            return self._run(operations)

        self.program = DBOS.workflow(name="program")(program)
        limited = DBOS.workflow(name="limited program", max_recovery_attempts=ctx.options["recoveries"])
        self.limited_program = limited(limited_program)
        self.datasource: Any = None
        if not _modern(ctx):
            self.queue = dbos.Queue(QUEUE, concurrency=1, priority_enabled=True)

            def transaction(workflow: str) -> str:
                return self._insert(DBOS.sql_session, workflow)

            self.transaction = DBOS.transaction(name="transaction")(transaction)

    def _insert(self, session: Any, workflow: str) -> str:
        row = {"workflow": workflow, "entry": f"by {self.ctx.actor}"}
        session.execute(sqlalchemy.text("INSERT INTO ledger VALUES (:workflow, :entry)"), row)
        return row["entry"]

    def _transact(self, workflow: str) -> Any:
        if not _modern(self.ctx):
            return self.transaction(workflow)
        source = self.datasource
        return source.run_tx_step(
            {"name": "transaction"}, lambda: self._insert(source.sql_session(), workflow)
        )

    def _run(self, operations: list[str]) -> list[str]:
        self.started += 1
        skew = (2 * self.started + (self.ctx.actor == "b")) * 0.002
        run = Run(DBOS.workflow_id, Alarm(self.ctx.now, skew))
        self.runs.append(run)
        try:
            for operation in operations:
                run.seen.append(self._operate(run, operation))
            timers.park("order")
        finally:
            self.runs = [other for other in self.runs if other is not run]
        if "failed" in run.seen:
            raise ValueError("a step failed")
        return run.seen

    def _step_body(self, streams: bool) -> Any:
        def body(run: Run) -> str:
            timers.park("order")
            with open(self.ctx.world / "effects", "a") as effects:
                effects.write(f"{run.workflow}, operation {len(run.seen) + 1}\n")
            if streams:
                try:
                    DBOS.write_stream("stream", "from a step")
                except OperationalError:
                    # Some releases leave a broken connection to the step, which may fail for any reason.
                    DBOS.write_stream("stream", "from a step")
            if run.fail:
                raise ValueError("the step was told to fail")
            return f"by {self.ctx.actor}"

        return body

    def _operate(self, run: Run, operation: str) -> str:
        if operation.endswith("step"):
            try:
                return str((self.step if operation == "step" else self.retried_step)(run))
            except ValueError:
                return "failed"
        timers.park("order")
        label = f"operation {len(run.seen) + 1}"
        if operation in ("recv", "wait"):
            seconds = self.ctx.options["seconds"] if operation == "wait" else 0
            with timers.keeping(run.alarm):
                return DBOS.recv(timeout_seconds=seconds) or "no message"
        if operation == "transaction":
            return str(self._transact(run.workflow))
        if operation == "sleep":
            with timers.keeping(run.alarm):
                DBOS.sleep(self.ctx.options["seconds"])
        elif operation == "send":
            DBOS.send(run.workflow, label)
        elif operation == "write":
            DBOS.write_stream("stream", label)
        elif operation == "publish":
            DBOS.set_event("event", label)
        else:
            with SetWorkflowID(f"{run.workflow}'s child"):
                if not _modern(self.ctx):
                    self.queue.enqueue(self.program, ["step"])
                else:
                    DBOS.enqueue_workflow(QUEUE, self.program, ["step"])
        return "done"


def _modern(ctx: Context) -> bool:
    """3.0 stores its queues, runs transactions on a datasource, and has no admin server."""
    return int(ctx.release.split(".")[0]) >= 3


def _url(ctx: Context, file: str) -> str:
    return ctx.dsn.replace("://", "+psycopg://", 1) or f"sqlite:///{ctx.store}/{file}.sqlite"


def _urls(ctx: Context) -> dict[str, str]:
    application = {} if _modern(ctx) else {"application_database_url": _url(ctx, "application")}
    return {"system_database_url": _url(ctx, "dbos")} | application


def _launch(ctx: Context, migrate: bool = False) -> None:
    quiet = {"run_admin_server": not _modern(ctx), "enable_otlp": False, "disable_otlp": True}
    # Each trace launches DBOS afresh. These save a connection and a search of the catalog every time.
    engine = {"use_native_hstore": False} if ctx.dsn else None
    cheap = {"run_migrations": migrate, "db_engine_kwargs": engine}
    if _modern(ctx):
        Driver.app.datasource = dbos.SQLAlchemyDatasource.create(_url(ctx, "application"), engine)
    DBOS(
        config={"name": "aftercrash", "executor_id": ctx.actor, "application_version": VERSION}
        | quiet
        | cheap
        | _urls(ctx)
    )
    DBOS.launch()


class Driver:
    app: Application

    @staticmethod
    def preload(ctx: Context) -> None:
        import psycopg  # noqa: F401
        import sqlalchemy.dialects.postgresql.psycopg
        import sqlalchemy.dialects.sqlite  # noqa: F401

        logging.disable()
        timers.install(ctx)
        admin.install()
        Driver.app = Application(ctx)

    @staticmethod
    def setup(ctx: Context) -> None:
        _launch(ctx, migrate=True)
        with sqlalchemy.create_engine(_url(ctx, "application")).begin() as connection:
            connection.exec_driver_sql("CREATE TABLE ledger (workflow text, entry text)")
        if _modern(ctx):
            DBOS.register_queue(QUEUE, global_concurrency=1)
        timers.settle()

    def __init__(self, ctx: Context) -> None:
        if ctx.actor == "client":
            self.client = DBOSClient(**_urls(ctx))
            # A queue is ordered by time, which an old SQLite gives in whole seconds. Ties would fall by chance.
            self.whole_seconds = ctx.backend == "sqlite" and sqlite3.sqlite_version_info < (3, 42)
            return
        try:
            _launch(ctx)
        except Exception:
            with suppress(Exception):
                DBOS.destroy()
            raise
        timers.settle()

    def clock(self) -> float:
        with timers.keeping(Alarm(self.app.ctx.now, skew=0)):
            return time.time()

    def launch(self) -> Reply:
        timers.settle()
        runs = sorted(self.app.runs, key=lambda run: run.workflow)
        return {
            "running": [
                {"workflow": run.workflow, "seen": run.seen, "waiting": run.alarm.waiting} for run in runs
            ]
        }

    def start(self, workflow: str, program: list[str], recoveries: int | None = None) -> Reply:
        with SetWorkflowID(workflow), suppress(*ID_TAKEN):
            DBOS.start_workflow(self.app.limited_program if recoveries else self.app.program, program)
        return self.launch()

    def advance(self, workflow: str, nth: int, fail: bool, notified: bool = False) -> Reply:
        for run in [run for run in self.app.runs if run.workflow == workflow][nth : nth + 1]:
            run.fail, run.alarm.notified = fail, notified
            timers.wake(run.thread)
        return self.launch()

    def poll(self) -> Reply:
        timers.poll()
        return self.launch()

    def recover(self, executor: str) -> Reply:
        if hasattr(DBOS, "recover_workflows"):
            DBOS.recover_workflows([executor])
        elif not admin.port:
            # The admin server went at 3.0, and for some releases only Conductor's own method was left.
            DBOS._recover_pending_workflows([executor])
        elif not admin.post(self.app.ctx, "/dbos-workflow-recovery", [executor]):
            return self.launch() | {"unknown": "the request failed"}
        return self.launch()

    def enqueue(self, workflow: str, program: list[str], key: str | None, priority: int = 0) -> Reply:
        options = {
            "workflow_name": "program",
            "queue_name": QUEUE,
            "workflow_id": workflow,
            "app_version": VERSION,
        } | {name: value for name, value in (("deduplication_id", key), ("priority", priority)) if value}
        if self.whole_seconds and self.client.list_workflows():
            second = int(time.time())
            while int(time.time()) == second:
                time.sleep(0.01)
        try:
            with suppress(*ID_TAKEN):
                self.client.enqueue(options, program)
        except dbos.error.DBOSQueueDeduplicatedError:
            return {"error": "duplicate"}
        return OK

    def send(self, workflow: str, message: str) -> Reply:
        self.client.send(workflow, message, idempotency_key=message)
        return OK

    def cancel(self, workflow: str) -> Reply:
        self.client.cancel_workflow(workflow)
        return OK

    def resume(self, workflow: str) -> Reply:
        self.client.resume_workflow(workflow)
        return OK

    def fork(self, workflow: str, step: int) -> Reply:
        with SetWorkflowID(f"{workflow}'s fork"):
            self.client.fork_workflow(workflow, step, application_version=VERSION)
        return OK

    def read(self, workflow: str) -> Reply:
        return {"stream": list(self.client.read_stream(workflow, "stream"))}
