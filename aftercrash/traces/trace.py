"""A trace: actions and faults, in labels that keep their meaning on any release and backend."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from aftercrash.api.contract import Action
from aftercrash.api.scenario import FAULTS

CRASH, LOST_RESPONSE, LEASE_EXPIRY, PAUSE, IO_ERROR, POWER_LOSS = FAULTS

CALLER_ONLY, SHORT_WRITE, TORN_WRITE = "caller", "short", "torn"
FORMS = {
    CRASH: ("", CALLER_ONLY),
    LOST_RESPONSE: ("",),
    PAUSE: ("",),
    IO_ERROR: ("EIO", "ENOSPC", SHORT_WRITE),
    POWER_LOSS: ("all", "data", "names", TORN_WRITE),
}
"""The forms of each fault at a point. For a power loss, the form says which unsynced changes are lost."""


ONLY_FOR_HOLDS = ("lock", "open")
"""Kinds of point that are there because races live in the gap before them."""
CHANGE_NOTHING = (*ONLY_FOR_HOLDS, "sync")
"""Kinds of point after which a kill leaves what it would have left before."""


class Point(NamedTuple):
    """A place in a call, just before an operation on the store."""

    kind: str
    path: str = ""
    occurrence: int = 1

    @property
    def on_wire(self) -> bool:
        """Whether it is a message to PostgreSQL."""
        return self.kind in ("query", "execute", "end", "copy")

    def __str__(self) -> str:
        name = f"{self.kind} {self.path}".strip()
        return f"{name} #{self.occurrence}" if self.occurrence > 1 else name


REPLY = Point("reply")
"""After a call's last write, and before its caller hears."""


class Fault(NamedTuple):
    kind: str
    at: Point = REPLY
    how: str = ""
    after: str = ""
    """The call's last durable change before the point. It is learnt when the fault fires."""

    @property
    def name(self) -> str:
        return f"{self.kind} ({self.how})" if self.how else self.kind

    @property
    def place(self) -> str:
        """Where it fired, in words that hold for each point that leaves the same store."""
        if self.kind == LOST_RESPONSE:
            return "to the caller" if self.at == REPLY else f"to {self.at.kind} {self.at.path}"
        return f"after {self.after}" if self.after else "before any write"

    def __str__(self) -> str:
        if self.kind == LOST_RESPONSE:
            return self.name if self.at == REPLY else f"lost database response to {self.at}"
        return f"{self.name} {'at' if self.kind == IO_ERROR else 'before'} {self.at}"


class Step(NamedTuple):
    action: Action
    fault: Fault | None = None


# The engine's own steps have no actor.
RESTART = Action("restart", "")
RETRY = Action("retry", "")
CONTINUE = Action("continue", "")
LONG_WAIT = Action("clock", "", seconds=3600, ages_files=True)
"""Long enough for a lock file to be taken for stale."""
CLOCK_MOVES = {"before": -1, "at": 0, "past": 1}


def clock(deadline: str, to: str) -> Action:
    return Action("clock", "", deadline=deadline, to=to)


def aims_at_deadline(action: Action) -> bool:
    return action.verb == "clock" and "seconds" not in action.args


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

    def then(self, *steps: Step) -> Trace:
        return Trace(self.setup, (*self.steps, *steps))

    def replacing(self, index: int, *steps: Step) -> Trace:
        """The same trace with these steps, or none, in place of one."""
        return Trace(self.setup, (*self.steps[:index], *steps, *self.steps[index + 1 :]))

    def with_fault(self, index: int, fault: Fault | None) -> Trace:
        return self.replacing(index, Step(self.steps[index].action, fault))

    def fault_kinds(self) -> set[str]:
        kinds = {step.fault.kind for step in self.steps if step.fault}
        if any(aims_at_deadline(step.action) for step in self.steps):
            kinds.add(LEASE_EXPIRY)
        return kinds

    def loses_power(self) -> bool:
        return POWER_LOSS in self.fault_kinds()

    def needs_points(self) -> bool:
        return self.loses_power() or any(step.fault and step.fault.at != REPLY for step in self.steps)
