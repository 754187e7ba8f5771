"""Tells a target that waits from one that works, however busy the machine is."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from contextlib import suppress

IDLE_SHARE = 0.2


class Activity:
    def __init__(self) -> None:
        self._when = 0.0
        self._used: dict[str, int] = {}

    def quiet(self, pids: Iterable[int]) -> bool:
        """Whether the processes sleep now, and have hardly run since the last look. Polling a lock is quiet."""
        used, running = {}, False
        for pid in pids:
            with suppress(OSError):
                for thread in os.listdir(f"/proc/{pid}/task"):
                    with open(f"/proc/{pid}/task/{thread}/stat", "rb", 0) as stat:
                        running |= stat.read().rpartition(b")")[2].split()[0] in (b"R", b"D")
                    with open(f"/proc/{pid}/task/{thread}/schedstat", "rb", 0) as schedule:
                        used[thread] = int(schedule.read().split()[0])
        now, same = time.monotonic(), used.keys() == self._used.keys()
        spent = (sum(used.values()) - sum(self._used.values())) / 1e9
        quiet = same and not running and spent < IDLE_SHARE * (now - self._when)
        self._when, self._used = now, used
        return quiet
