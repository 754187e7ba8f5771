"""The state of `DurableTasks`."""

from __future__ import annotations

from typing import Any, NamedTuple

ATTEMPTS = 2


class Task(NamedTuple):
    name: str
    program: tuple[str, ...]
    backoff: int
    life: int | None
    """Seconds left of max_duration. They run from the first claim."""
    delay: int | None = None
    """Seconds left of max_delay. They run from the spawn, and anew from each checkpoint."""
    most: int = 0
    """The cap of a backoff that doubles, or 0 for a fixed one."""
    status: str = "waiting"
    timer: int = 0
    """Seconds until a waiting task is due, or a running task's claim expires."""
    attempt: int = 1
    attempts: int = ATTEMPTS
    started: bool = False
    saved: tuple[Any, ...] = (None, None)
    """For each operation: its result, or the seconds that a sleep has left."""
    awaits: int | None = None
    """The wait that suspended the task last, until its handler learns how it ended."""
    timed_out: frozenset[tuple[int, int]] = frozenset()
    """Each wait that timed out, with the attempt."""
    result: tuple[str, ...] = ()

    def saving(self, at: int, value: Any) -> Task:
        return self._replace(saved=(*self.saved[:at], value, *self.saved[at + 1 :]))

    def failed(self) -> Task:
        if self.attempt == self.attempts:
            return self._replace(status="failed", timer=0, awaits=None)
        if self.life == 0:
            return self.cancelled()
        backoff = min(self.backoff * 2 ** (self.attempt - 1), self.most) if self.most else self.backoff
        return self._replace(status="waiting", timer=backoff, attempt=self.attempt + 1, awaits=None)

    def cancelled(self) -> Task:
        return self._replace(status="cancelled", timer=0)


class Run(NamedTuple):
    worker: str
    task: str
    attempt: int
    seen: tuple[str, ...] = ()
    """What each operation so far gave the handler."""


class State(NamedTuple):
    tasks: tuple[Task, ...] = ()
    runs: frozenset[Run] = frozenset()
    """The handlers that stand still. One that is moving is in its action, so a fault ends it."""
    events: frozenset[tuple[str, str | None]] = frozenset()
    effects: tuple[str, ...] = ()

    def task(self, name: str) -> Task | None:
        return next((task for task in self.tasks if task.name == name), None)

    def run(self, worker: str) -> Run | None:
        return next((run for run in self.runs if run.worker == worker), None)

    def due(self) -> list[Task]:
        return [task for task in self.tasks if task.status == "waiting" and not task.timer]

    def put(self, task: Task) -> State:
        others = (other for other in self.tasks if other.name != task.name)
        return self._replace(tasks=tuple(sorted((*others, task), key=lambda each: each.name)))
