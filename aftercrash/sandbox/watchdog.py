"""Looks at a running target now and then, to see whether it has run away or waits on a held call."""

from __future__ import annotations

import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection

from aftercrash.sandbox.activity import Activity

USUAL_LOOK, OVERLAP_LOOK, LOCK_LOOK = 0.1, 0.02, 0.004
"""Seconds between looks. A call that has just asked for a lock is the likeliest to be blocked."""
QUIET_LOOKS = 2
UNKNOWN_CALL, LONGEST_USUAL = 0.5, 1.0
LONGEST_SPIN = 10
MOST_PROCESSES = 300


class Hung(Exception):
    """The watchdog stopped the target."""


class Durations:
    """How long the latest calls of each verb took, with no other call in their way."""

    def __init__(self) -> None:
        self._by_verb: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=16))

    def note(self, verb: str, seconds: float) -> None:
        self._by_verb[verb].append(seconds)

    def usual(self, verb: str) -> float:
        """Longer than most. The very longest are left out, as they include the target's start."""
        if not (seen := sorted(self._by_verb[verb])):
            return UNKNOWN_CALL
        return min(1.5 * seen[len(seen) * 3 // 4], LONGEST_USUAL)


class Watchdog:
    def __init__(self, patience: float, may_block: bool, usual: float = 0) -> None:
        """`usual` is how long the call may take by itself. Until then, a sleep is its own and not a wait."""
        self._patience, self._may_block, self._usual = patience, may_block, usual
        self._started = time.monotonic()
        self._interval = OVERLAP_LOOK if may_block else USUAL_LOOK
        self._next_look = self._started + (0 if may_block else USUAL_LOOK)
        self._activity, self._quiet = Activity(), 0

    def until_next_look(self) -> float:
        return max(0, self._next_look - time.monotonic())

    def note_point(self, kind: str) -> None:
        if self._may_block:
            self._interval = LOCK_LOOK if kind == "lock" else OVERLAP_LOOK
            self._next_look = min(self._next_look, time.monotonic() + self._interval)

    def look(self, processes: Collection[int], owes_nothing: Callable[[], bool]) -> bool:
        """Return whether the target is blocked, or raise `Hung`."""
        now = time.monotonic()
        self._next_look = now + self._interval
        if len(processes) > MOST_PROCESSES:
            raise Hung(f"more than {MOST_PROCESSES} processes")
        if now - self._started > self._patience:
            raise Hung(f"no answer in {self._patience:g} s")
        if not self._may_block:
            return False
        self._quiet = self._quiet + 1 if self._activity.quiet(processes) and owes_nothing() else 0
        waited = now - self._started
        asleep = self._quiet >= QUIET_LOOKS and waited > self._usual
        return asleep or waited > min(LONGEST_SPIN, self._patience / 2)
