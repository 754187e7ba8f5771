"""Drives Absurd through its Python SDK. The handler runs in a real worker and waits for each order."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

import absurd_sdk
import psycopg

if TYPE_CHECKING:
    from aftercrash import Context

Reply = dict[str, Any]


class Worker(absurd_sdk.Absurd):  # type: ignore[misc]
    """A handler is not told its attempt, so this notes what was claimed."""

    def claim_tasks(self, **options: Any) -> Any:
        self.claimed = super().claim_tasks(**options)
        return self.claimed


class Driver:
    @staticmethod
    def preload(ctx: Context) -> None:
        ctx.follow_clock("datetime")

    @staticmethod
    def setup(ctx: Context) -> None:
        import absurdctl

        with psycopg.connect(ctx.dsn, autocommit=True) as connection:
            connection.execute(absurdctl.BUNDLED_SCHEMA_SQL)
            absurd_sdk.Absurd(connection).create_queue()

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.orders: SimpleQueue[str] = SimpleQueue()
        self.replies: SimpleQueue[Reply] = SimpleQueue()
        self.reply: Reply = {}
        self.busy = False
        self._connect()

    def _connect(self) -> None:
        self.connection = psycopg.connect(self.ctx.dsn, autocommit=True)
        self.app = Worker(self.connection)
        self.app.register_task("program")(self._handler)

    def _call(self, call: Callable[[], object]) -> Reply:
        try:
            call()
        except psycopg.OperationalError as error:
            return {"unknown": type(error).__name__}
        finally:
            if self.connection.closed:
                self._connect()
        return {"ok": True}

    def _value(self, query: str, *values: object) -> Any:
        row = self.connection.execute(query, values).fetchone()
        return row and row[0]

    def clock(self) -> float:
        return float(self._value("SELECT extract(epoch FROM absurd.current_time())"))

    def spawn(self, task: str, program: list[str], backoff: int, life: int | None, **more: int) -> Reply:
        growth = {"kind": "exponential", "factor": 2, "max_seconds": more["most"]} if "most" in more else {}
        limits = {"max_duration": life, "max_delay": more.get("delay")}
        options = {
            "max_attempts": more.get("attempts", self.ctx.options["attempts"]),
            "retry_strategy": {"kind": "fixed", "base_seconds": backoff} | growth if backoff else None,
            "cancellation": {name: seconds for name, seconds in limits.items() if seconds} or None,
        }
        params = {"task": task, "program": program}
        return self._call(lambda: self.app.spawn("program", params, idempotency_key=task, **options))

    def emit(self, event: str, payload: str | None) -> Reply:
        return self._call(lambda: self.app.emit_event(event, payload))

    def _manage(self, call: Callable[[Any], object], task: str) -> Reply:
        find = "SELECT task_id FROM absurd.t_default WHERE params->>'task' = %s"
        try:
            return self._call(lambda: call(self._value(find, task)))
        except psycopg.errors.RaiseException as error:
            return {"error": "no such task" if "not found" in str(error) else "not failed"}

    def cancel(self, task: str) -> Reply:
        return self._manage(self.app.cancel_task, task)

    def retry(self, task: str) -> Reply:
        return self._manage(self.app.retry_task, task)

    def claim(self) -> Reply:
        if self.busy:
            return {"error": "busy"}
        self.busy, self.reply = True, {"task": None}
        batch = partial(self.app.work_batch, self.ctx.actor, self.ctx.options["lease"])
        threading.Thread(target=self._work, args=[batch], daemon=True).start()
        return self.replies.get()

    def advance(self) -> Reply:
        return self._order("advance")

    def heartbeat(self) -> Reply:
        return self._order("heartbeat")

    def fail(self) -> Reply:
        return self._order("fail")

    def _order(self, order: str) -> Reply:
        if not self.busy:
            return {"error": "idle"}
        self.reply = {}
        self.orders.put(order)
        return self.replies.get()

    def _work(self, batch: Callable[[], object]) -> None:
        try:
            outcome = self._call(batch)
        except Exception as error:
            outcome = {"error": "the worker died", "detail": repr(error)}
        self.busy = False
        self.replies.put((self.reply or {"gave": "nothing: the run ended"}) if "ok" in outcome else outcome)

    def _stand_still(self, context: Any) -> None:
        while True:
            self.replies.put(self.reply)
            order = self.orders.get()
            if order == "advance":
                return
            if order == "fail":
                raise RuntimeError("the handler was told to fail")
            context.heartbeat()
            self.reply = {"gave": "more time"}

    def _handler(self, params: dict[str, Any], context: Any) -> list[str]:
        with self.ctx.fixture("the hook on claim_tasks"):
            attempt = self.app.claimed[0]["attempt"]
        self.reply = {"task": params["task"], "attempt": attempt}

        def step(number: int) -> str:
            self._stand_still(context)
            with open(self.ctx.world / "effects", "a") as effects:
                effects.write(f"{params['task']}, step {number}, attempt {attempt}\n")
            return f"attempt {attempt}"

        seen = []
        for number, operation in enumerate(params["program"], 1):
            if operation == "step":
                seen.append(context.step("step", partial(step, number)))
            else:
                self._stand_still(context)
                seen.append(self._suspend(context, operation))
            self.reply = self.reply or {"gave": seen[-1]}
        self._stand_still(context)
        return seen

    def _suspend(self, context: Any, operation: str) -> str:
        if operation == "sleep":
            context.sleep_for("sleep", self.ctx.options["sleep"])
            return "slept"
        try:
            payload = context.await_event(
                operation.removeprefix("wait "), timeout=self.ctx.options["timeout"]
            )
        except absurd_sdk.TimeoutError:
            return "timed out"
        return f"payload {payload}"
