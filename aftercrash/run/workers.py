"""Runs tasks on benches: in this process for one worker, or else in one process for each."""

from __future__ import annotations

import ctypes
import errno
import math
import multiprocessing
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from aftercrash.errors import HarnessError, Unavailable
from aftercrash.execute.bench import Bench
from aftercrash.execute.job import Job
from aftercrash.traces.failure import Sighting
from aftercrash.traces.masking import masked

if TYPE_CHECKING:
    from aftercrash.sandbox.postgres.server import Server

PR_SET_PDEATHSIG = 1
EXIT_PATIENCE = 20


class Task(NamedTuple):
    """`function(bench, *args)`. The function is sent by name, so it must stand at a module's top level."""

    job: Job
    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    deadline: float = math.inf


def say(text: str) -> None:
    # Nobody may be reading, and the work is still wanted.
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


class Worker:
    """Keeps the last bench and its database server, since starting those costs more than most tasks."""

    def __init__(self, tell: Callable[[Sighting], None] = lambda sighting: None) -> None:
        self._tell = tell
        self.job: Job | None = None
        self.bench: Bench | None = None
        self._server: tuple[Any, Server] | None = None

    def do(self, task: Task) -> Any:
        """The task's result. Raises only `HarnessError` and `Unavailable`, and the worker stays usable."""
        try:
            return task.function(self.bench_for(task.job, task.deadline), *task.args)
        except Exception as error:
            with suppress(Exception):
                self.close()
            explained = _explained(error)
            kind = Unavailable if isinstance(explained, Unavailable) else HarnessError
            raise kind(masked(str(explained), task.job.dsn)) from None

    def close(self) -> None:
        server, self._server = self._server, None
        try:
            self._close_bench()
        finally:
            if server:
                server[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def bench_for(self, job: Job, deadline: float = math.inf) -> Bench:
        """A bench that is ready for a new unit of work."""
        if self.bench is None or not same_bench(self.job, job):
            self._close_bench()
            server = self._server_for(job) if job.backend == "postgresql" else None
            self.bench, self.job = Bench(job, server, self._tell), job
        self.bench.begin(job, deadline)
        return self.bench

    def _server_for(self, job: Job) -> Server:
        from aftercrash.sandbox.postgres.server import Server

        wanted = (job.dsn, job.scenario.adapter.database_clock)
        if self._server is None or self._server[0] != wanted:
            self.close()
            self._server = (wanted, Server(*wanted, say))
        return self._server[1]

    def _close_bench(self) -> None:
        bench, self.bench, self.job = self.bench, None, None
        if bench:
            bench.close()


def same_bench(one: Job | None, other: Job) -> bool:
    parts = ("source", "backend", "installed", "dsn")
    return one is not None and all(getattr(one, part) == getattr(other, part) for part in parts)


def _explained(error: Exception) -> HarnessError | Unavailable:
    if isinstance(error, HarnessError | Unavailable):
        return error
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return Unavailable(f"there is no room left for the run's files: {error}")
    if type(error).__module__.startswith("psycopg") and "OperationalError" in str(type(error).__mro__):
        return Unavailable(f"PostgreSQL stopped answering: {error}")
    return HarnessError(
        f"the harness or the model broke:\n{''.join(traceback.format_exception(error, limit=-6)).rstrip()}"
    )


class Pool:
    """Workers by number. `collect` gives a task's result, or the `HarnessError` or `Unavailable` that it raised.

    Each keeps as many `benches` warm, for work that goes back and forth between targets. `tell` hears of
    failures while their tasks are still running.
    """

    def __init__(
        self, size: int, benches: int = 1, tell: Callable[[Job, Sighting], None] = lambda *_: None
    ) -> None:
        self._benches, self._tell = benches, tell
        self.jobs: list[Job | None] = [None] * size
        """The job whose bench each worker holds."""
        self._busy: dict[int, Task] = {}
        self._own: list[Worker] = []
        if size == 1:
            self._own = [Worker(lambda seen: tell(self._busy[0].job, seen)) for _ in range(benches)]
        self._processes: dict[int, tuple[Any, Connection]] = {}

    def idle(self) -> list[int]:
        return [number for number in range(len(self.jobs)) if number not in self._busy]

    def busy(self) -> bool:
        return bool(self._busy)

    def submit(self, number: int, task: Task) -> None:
        self._busy[number], self.jobs[number] = task, task.job
        if not self._own:
            if number not in self._processes:
                context = multiprocessing.get_context("spawn")
                near, far = context.Pipe()
                process = context.Process(target=_serve, args=(far, self._benches))
                process.start()
                far.close()
                self._processes[number] = (process, near)
            # If the worker has died, `collect` says so.
            with suppress(ConnectionError):
                self._processes[number][1].send(task)

    def collect(self) -> tuple[Task, Any]:
        while True:
            number, message = (0, _outcome(self._own, self._busy[0])) if self._own else self._receive()
            if not isinstance(message, Sighting):
                return self._busy.pop(number), message
            self._tell(self._busy[number].job, message)

    def _receive(self) -> tuple[int, Any]:
        ready = wait([self._processes[number][1] for number in self._busy])[0]
        number = next(number for number in self._busy if self._processes[number][1] is ready)
        try:
            return number, self._processes[number][1].recv()
        except (EOFError, ConnectionError):
            _end(self._processes.pop(number)[0])
            return number, HarnessError("a worker process of the harness was killed")

    def map(self, tasks: Sequence[Task]) -> list[Any]:
        """The outcome of each task, in order."""
        waiting, outcomes = list(tasks), {}
        while waiting or self._busy:
            for number in self.idle()[: len(waiting)]:
                warm = (
                    index for index, task in enumerate(waiting) if same_bench(self.jobs[number], task.job)
                )
                self.submit(number, waiting.pop(next(warm, 0)))
            task, outcome = self.collect()
            outcomes[id(task)] = outcome
        return [outcomes[id(task)] for task in tasks]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._own:
            worker.close()
        for number, (process, connection) in self._processes.items():
            connection.close()
            if number in self._busy:
                process.terminate()
        for process, _connection in self._processes.values():
            _end(process)


def _end(process: Any) -> None:
    process.join(EXIT_PATIENCE)
    process.kill()


def _outcome(workers: list[Worker], task: Task) -> Any:
    """Do a task where its bench is warm, or else in place of the bench that was used longest ago."""
    worker = next((each for each in workers if same_bench(each.job, task.job)), workers[0])
    workers.append(workers.pop(workers.index(worker)))
    try:
        return worker.do(task)
    except (HarnessError, Unavailable) as error:
        return error


def _serve(connection: Connection, benches: int) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with ExitStack() as stack, suppress(EOFError, ConnectionError):
        workers = [stack.enter_context(Worker(connection.send)) for _ in range(benches)]
        while True:
            connection.send(_outcome(workers, connection.recv()))
