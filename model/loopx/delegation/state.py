"""The state of delegated work, and what a readback shows of it."""

from __future__ import annotations

from typing import Any, NamedTuple

from aftercrash import Action, Rule
from aftercrash.model.loopx.delegation import rules as R

MOST_SOURCES, MOST_LEVELS = 64, 16


class Task(NamedTuple):
    owner: int
    done: bool = False
    answer: str | None = None
    """Whether its output is right or wrong."""
    amended: bool = False
    """The output has changed since it was accepted, though it would still pass its check."""


class Operation(NamedTuple):
    number: int
    request: Action
    task: int
    uses: tuple[int, ...]
    status: str = "active"
    """active, accepted, rejected or stopped."""
    hosts: int = 0
    saved: bool = False
    """The host's result is durable, so the host must not run again."""
    failed: bool = False
    """Its output has failed a check."""
    writebacks: int = 0
    spends: int = 0
    stopping: bool = False
    shaken: str = ""
    """Its store failed under it: "shaken" if its status stayed, and "gave up" if that made it rejected."""
    adopted_into: tuple[int, ...] = ()


class State(NamedTuple):
    tasks: tuple[Task, ...] = ()
    operations: tuple[Operation, ...] = ()
    advice: str | None = None
    """Whether a shadow review of task 1 is current or withdrawn."""
    instance: bool = False
    """The goal has an instance id. That is enough for reviews, but Turns would need another kind of registry."""
    slow: bool = False
    """A check takes longer than a chain of sources may."""
    sight: str = ""

    def task(self, number: int) -> Task:
        return self.tasks[number - 1]

    def operation(self, number: int) -> Operation:
        return self.operations[number - 1]

    def put(self, new: Operation) -> State:
        return self._replace(
            operations=tuple(new if op.number == new.number else op for op in self.operations)
        )

    def edit(self, number: int, **changes: Any) -> State:
        task = self.task(number)._replace(**changes)
        return self._replace(tasks=(*self.tasks[: number - 1], task, *self.tasks[number:]))

    def consumers(self, number: int) -> list[Operation]:
        return [op for op in self.operations if number in op.uses]

    def unusable(self, uses: tuple[int, ...]) -> Rule | None:
        """Why these sources can't be used now. Theirs count too, and so on."""
        levels, level = [], set(uses)
        while level:
            levels.append(level)
            level = {source for number in level for source in self.operation(number).uses}
        sources = [self.operation(number) for number in set().union(*levels)]
        if any(op.status != "accepted" for op in sources):
            return R.UNACCEPTED
        if any(self.task(op.task).amended for op in sources):
            return R.WITHDRAWN
        beyond = len(sources) > MOST_SOURCES or len(levels) > MOST_LEVELS or (self.slow and sources)
        return R.LIMIT if beyond else None

    def usable(self, uses: tuple[int, ...]) -> bool:
        return self.unusable(uses) is None


def show(state: State) -> dict[str, Any]:
    return {
        "tasks": [{"owner": task.owner, "done": task.done, "answer": task.answer} for task in state.tasks],
        "operations": [
            {
                "status": op.status,
                "host runs": op.hosts,
                "writebacks": op.writebacks,
                "spends": op.spends,
                "stop": op.stopping,
                "adopted into": list(op.adopted_into),
            }
            for op in state.operations
        ],
        "reviews": int(state.advice is not None),
    }
