"""Takes over the timers of DBOS's threads, so that a call can wait for exactly the work that it started.

DBOS polls once a second, and backs off for about as long. Here a thread that waits for such a timer is
parked until the driver wakes it. Only the standard library is patched.
"""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aftercrash import Context

QUEUES = "dbos._queue"
TIMED = ("dbos._scheduler", "dbos._workflow_commands")
"""The modules whose threads serve schedules, delays and time-outs. The model has none of those."""
RETRIES = 3


@dataclass
class Alarm:
    """The clock of one run, while it sleeps or receives."""

    now: Callable[[], float]
    skew: float
    """DBOS tells one run's checkpoint from another's by its millisecond, so no two clocks agree exactly."""
    ahead: float = 0
    waiting: bool = False
    notified: bool = False

    def time(self) -> float:
        return self.now() + self.skew + self.ahead


class Timers:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.busy = 0
        self.parked: dict[threading.Thread, str] = {}
        self.local = threading.local()

    def install(self, ctx: Context) -> None:
        start, submit = threading.Thread.start, ThreadPoolExecutor.submit
        wait, sleep = threading.Event.wait, time.sleep
        condition_wait = threading.Condition.wait

        def new_start(thread: Any) -> None:
            module = getattr(thread._target, "__module__", "")
            if module == QUEUES:
                thread._target = self._counted(thread._target, first="start")
            elif module in TIMED or getattr(thread._target, "__name__", "").endswith("notification_listener"):
                thread._target = self._counted(thread._target, first="never")
            start(thread)

        def new_submit(pool: Any, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
            return submit(pool, self._counted(work), *args, **kwargs)

        def new_wait(event: threading.Event, timeout: float | None = None) -> bool:
            caller = sys._getframe(1).f_globals["__name__"]
            if caller == QUEUES:
                self.park("poll")
            elif self.alarm and timeout is not None and caller.startswith("dbos."):
                self._doze(self.alarm, timeout)
            else:
                return wait(event, timeout)
            return event.is_set()

        def new_condition_wait(condition: threading.Condition, timeout: float | None = None) -> bool:
            if (
                self.alarm
                and timeout is not None
                and sys._getframe(1).f_globals["__name__"].startswith("dbos.")
            ):
                return self._doze(self.alarm, timeout)
            return condition_wait(condition, timeout)

        def new_sleep(seconds: float) -> None:
            if self.alarm and sys._getframe(1).f_code.co_name == "sleep":
                self._doze(self.alarm, seconds)
            elif hasattr(self.local, "counted"):
                if self.alarm:
                    # A retry comes later than its first try, and DBOS can tell.
                    self.alarm.ahead += 0.0011
                self.park("sleep")
            else:
                sleep(
                    min(seconds, 0.01) if threading.current_thread() is threading.main_thread() else seconds
                )

        ctx.follow_clock("time", lambda real: self.alarm.time() if self.alarm else real)
        for owner, name, method in (
            (time, "sleep", new_sleep),
            (threading.Thread, "start", new_start),
            (threading.Event, "wait", new_wait),
            (threading.Condition, "wait", new_condition_wait),
            (ThreadPoolExecutor, "submit", new_submit),
        ):
            setattr(owner, name, method)

    @property
    def alarm(self) -> Alarm | None:
        return getattr(self.local, "alarm", None)

    @contextmanager
    def keeping(self, alarm: Alarm) -> Iterator[None]:
        """Meanwhile, this thread tells the time and waits by `alarm`."""
        self.local.alarm = alarm
        try:
            yield
        finally:
            self.local.alarm = None

    def _doze(self, alarm: Alarm, seconds: float) -> bool:
        """Stand still until an order finds the time out, or brings a notification. Says if it brought one."""
        end, alarm.notified = alarm.time() + seconds, False
        while round(end - alarm.time()) > 0 and not alarm.notified:
            alarm.waiting = True
            self.park("order")
            alarm.waiting = False
        if not alarm.notified:
            alarm.ahead += max(0, end - alarm.time() + alarm.skew)
        return alarm.notified

    def _counted(self, work: Callable[..., Any], first: str = "") -> Callable[..., Any]:
        def counted(*args: Any, **kwargs: Any) -> Any:
            self.local.counted = True
            try:
                if first:
                    self.park(first)
                return work(*args, **kwargs)
            finally:
                with self.changed:
                    self.busy -= 1
                    self.changed.notify_all()

        with self.changed:
            self.busy += 1
        return counted

    def park(self, reason: str) -> None:
        thread = threading.current_thread()
        with self.changed:
            self.parked[thread] = reason
            self.busy -= 1
            self.changed.notify_all()
            self.changed.wait_for(lambda: thread not in self.parked)

    def wake(self, thread: threading.Thread) -> None:
        """Let a parked thread run, and wait until every thread is parked or done."""
        with self.changed:
            del self.parked[thread]
            self.busy += 1
            self.changed.notify_all()
            self.changed.wait_for(lambda: not self.busy)

    def wake_all(self, reason: str) -> None:
        with self.changed:
            self.changed.wait_for(lambda: not self.busy)
            threads = [thread for thread, why in self.parked.items() if why == reason]
        for thread in sorted(threads, key=lambda thread: thread.name):
            self.wake(thread)

    def settle(self) -> None:
        """A thread that still sleeps after a few turns is waiting for another executor, and not backing off."""
        for _ in range(RETRIES):
            self.wake_all("sleep")

    def poll(self) -> None:
        """Let each queue's thread poll once. The first time, that starts the thread that starts the others."""
        for reason in ("start", "start", "poll"):
            self.wake_all(reason)
