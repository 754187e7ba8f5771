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
from dbos import DBOS, DBOSClient, SetWorkflowID
from sqlalchemy.exc import OperationalError

from .timers import Timers

if TYPE_CHECKING:
    from aftercrash import Context

Reply = dict[str, Any]
QUEUE, VERSION = "jobs", "1"
OK = {"ok": True}
timers = Timers()


@dataclass
class Run:
    workflow: str
    thread: threading.Thread = field(default_factory=threading.current_thread)
    seen: list[str] = field(default_factory=list)
    fail: bool = False


class Application:
    """The workflow under test. It runs a program, and stands still wherever the model can."""

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.runs: list[Run] = []
        self.step = DBOS.step(name="step")(self._step_body(streams=False))
        retried = DBOS.step(name="retried step", retries_allowed=True, interval_seconds=0, max_attempts=20)
        self.retried_step = retried(self._step_body(streams=True))

        def program(operations: list[str]) -> list[str]:
            run = Run(DBOS.workflow_id)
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

        self.program = DBOS.workflow(name="program")(program)
        # Before 3.0 a queue is declared in the code, and from then on it is stored.
        self.queue = None if _stores_queues(ctx) else dbos.Queue(QUEUE, concurrency=1)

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
        if operation == "recv":
            return DBOS.recv(timeout_seconds=0) or "no message"
        if operation == "send":
            DBOS.send(run.workflow, label)
        elif operation == "write":
            DBOS.write_stream("stream", label)
        elif operation == "publish":
            DBOS.set_event("event", label)
        else:
            with SetWorkflowID(f"{run.workflow}'s child"):
                if self.queue:
                    self.queue.enqueue(self.program, ["step"])
                else:
                    DBOS.enqueue_workflow(QUEUE, self.program, ["step"])
        return "done"


def _stores_queues(ctx: Context) -> bool:
    return int(ctx.release.split(".")[0]) >= 3


def _urls(ctx: Context) -> dict[str, str]:
    url = ctx.dsn or f"sqlite:///{ctx.store}/dbos.sqlite"
    # Release 1 always opens an application database too.
    return {"system_database_url": url} | ({"application_database_url": url} if ctx.release[0] == "1" else {})


def _launch(ctx: Context) -> None:
    quiet = {"run_admin_server": False, "enable_otlp": False, "disable_otlp": True}
    DBOS(
        config={"name": "aftercrash", "executor_id": ctx.actor, "application_version": VERSION}
        | quiet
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
        timers.install()
        Driver.app = Application(ctx)

    @staticmethod
    def setup(ctx: Context) -> None:
        _launch(ctx)
        if _stores_queues(ctx):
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

    def launch(self) -> Reply:
        timers.settle()
        runs = sorted(self.app.runs, key=lambda run: run.workflow)
        return {"running": [{"workflow": run.workflow, "seen": run.seen} for run in runs]}

    def start(self, workflow: str, program: list[str]) -> Reply:
        with SetWorkflowID(workflow):
            DBOS.start_workflow(self.app.program, program)
        return self.launch()

    def advance(self, workflow: str, nth: int, fail: bool) -> Reply:
        for run in [run for run in self.app.runs if run.workflow == workflow][nth : nth + 1]:
            run.fail = fail
            timers.wake(run.thread)
        return self.launch()

    def poll(self) -> Reply:
        timers.poll()
        return self.launch()

    def recover(self, executor: str) -> Reply:
        DBOS._recover_pending_workflows([executor])
        return self.launch()

    def enqueue(self, workflow: str, program: list[str], key: str | None) -> Reply:
        options = {
            "workflow_name": "program",
            "queue_name": QUEUE,
            "workflow_id": workflow,
            "app_version": VERSION,
        }
        if self.whole_seconds and self.client.list_workflows():
            second = int(time.time())
            while int(time.time()) == second:
                time.sleep(0.01)
        try:
            self.client.enqueue(options | ({"deduplication_id": key} if key else {}), program)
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

    def read(self, workflow: str) -> Reply:
        return {"stream": list(self.client.read_stream(workflow, "stream"))}
