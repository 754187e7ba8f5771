"""The calls of one trace that are not over yet."""

from __future__ import annotations

from typing import NamedTuple

from aftercrash.api.contract import Action
from aftercrash.sandbox.call import Call
from aftercrash.sandbox.stop import Stop

LONG_WAIT = 2
"""Seconds. The usual time-outs of locks and sockets are longer."""


class Pending(NamedTuple):
    """A call whose answer is not judged yet: running, held at `stop`, or blocked behind one that is held."""

    number: int
    call: Call
    stop: Stop | None = None
    held_at: int | None = None
    """The trace's time when it was held before the lock of `JudgedAfter`, if it was."""
    waiting_since: float | None = None
    """The real time when it was last held, or seen to be blocked."""
    disturbed: bool = False
    """A fault made one of its operations go wrong."""


class Calls:
    """Its fields are replaced and never changed in place, so that a shallow copy is a snapshot."""

    def __init__(self) -> None:
        self.count = 0
        self.released_at = 0.0
        """The real time when a held call was last let go."""
        self.pending: tuple[Pending, ...] = ()
        self.unanswered: tuple[Action, ...] = ()
        """The requests whose callers will retry, oldest first."""
        self.orphans: tuple[int, ...] = ()
        """Calls that lost their caller, but that a living helper of the target may still finish."""
        self.dormant: tuple[int, ...] = ()
        """Calls whose commit SQLite may have written and not published. A restart would bring it to light."""

    def put(self, pending: Pending) -> None:
        """Add a call or replace it, and make it the newest."""
        self.remove(pending)
        self.pending += (pending,)

    def remove(self, pending: Pending) -> None:
        self.pending = tuple(each for each in self.pending if each.number != pending.number)

    def held(self) -> list[Pending]:
        return [each for each in self.pending if each.stop]

    def answered(self) -> list[Pending]:
        return [each for each in self.pending if not each.stop and each.call.answer]

    def running(self) -> list[Pending]:
        return [each for each in self.pending if not each.stop and not each.call.answer]

    def overlapped(self, pending: Pending) -> bool:
        others = self.orphans or any(each.number != pending.number for each in self.pending)
        return bool(others) or pending.waiting_since is not None

    def timed_out(self, pending: Pending) -> bool:
        """Whether a call gave up a long wait that the harness caused, before the harness let anything go."""
        since, answered = pending.waiting_since, pending.call.answered_at
        return since is not None and answered > since + LONG_WAIT and not since < self.released_at < answered

    def end_all(self) -> set[int]:
        """Every process has died. Returns the calls that ended with them."""
        ended = {*self.orphans, *self.dormant, *(each.number for each in self.pending)}
        self.unanswered += tuple(each.call.request for each in self.pending)
        self.pending = self.orphans = self.dormant = ()
        return ended
