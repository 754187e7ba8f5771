"""A trace: actions and faults, in labels that keep their meaning on any release and backend."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from aftercrash.api.contract import Action


class Point(NamedTuple):
    """A place in a step, just before a durable operation."""

    kind: str
    path: str = ""
    occurrence: int = 1

    def __str__(self) -> str:
        return f"{self.kind} {self.path}".strip() + (f" #{self.occurrence}" if self.occurrence > 1 else "")


REPLY = Point("reply")
"""After a step's last write, and before its caller hears."""

HOWS = {
    "crash": ("", "caller"),
    "lost-response": ("",),
    "pause": ("",),
    "io-error": ("EIO", "ENOSPC", "short"),
    "power-loss": ("all", "data", "names", "torn"),
}
"""The forms of each fault. For `power-loss`, the form says which of the unsynced changes are lost."""


class Fault(NamedTuple):
    kind: str
    at: Point = REPLY
    how: str = ""
    after: str = ""
    """The class of the point: the step's last durable change before it. It is learnt when the fault fires."""

    @property
    def name(self) -> str:
        return f"{self.kind} ({self.how})" if self.how else self.kind

    def __str__(self) -> str:
        name = self.name
        if self.kind == "lost-response":
            return name if self.at == REPLY else f"lost database response to {self.at}"
        return f"{name} {'at' if self.kind == 'io-error' else 'before'} {self.at}"


class Step(NamedTuple):
    action: Action
    fault: Fault | None = None


# The engine's own steps have no actor.
RESTART = Action("restart", "")
RETRY = Action("retry", "")
CONTINUE = Action("continue", "")
CLOCK_MOVES = {"before": -1, "at": 0, "past": 1}


def clock(deadline: str, to: str) -> Action:
    return Action("clock", "", deadline=deadline, to=to)


def seconds_of(action: Action, deadlines: Mapping[str, int]) -> int | None:
    """How far a clock step moves the clock, or None if its deadline is not ahead."""
    if "seconds" in action.args:
        seconds = int(action["seconds"])
    else:
        seconds = deadlines.get(action["deadline"], -1) + CLOCK_MOVES[action["to"]]
    return seconds if seconds > 0 else None


class Trace(NamedTuple):
    setup: tuple[Action, ...]
    steps: tuple[Step, ...]

    def but(self, index: int, fault: Fault | None) -> Trace:
        """The same trace with another fault on one step."""
        step = Step(self.steps[index].action, fault)
        return Trace(self.setup, (*self.steps[:index], step, *self.steps[index + 1 :]))

    def has(self, kind: str) -> bool:
        return any(step.fault and step.fault.kind == kind for step in self.steps)

    def needs_points(self) -> bool:
        return self.has("power-loss") or any(step.fault and step.fault.at != REPLY for step in self.steps)
