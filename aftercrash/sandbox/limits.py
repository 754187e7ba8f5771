"""Bounds on the harness's own waits. One that runs out is never a finding against the target."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

HOUSEKEEPING = 60.0
"""Seconds for work that takes a moment on a sound machine, such as a fork or a kill."""
SOON = 0.001


class _Overdue(BaseException):
    """No `Exception`, so that the code that it interrupts doesn't catch it."""


def _interrupt(*_: object) -> None:
    raise _Overdue


@contextmanager
def time_limit(seconds: float, kind: type[Exception], complaint: str) -> Iterator[None]:
    """Interrupt a block that has no time-out of its own, and raise `kind`. Only the main thread can be."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    began = time.monotonic()
    outer_delay, outer_interval = signal.setitimer(signal.ITIMER_REAL, 0)
    outer_handler = signal.signal(signal.SIGALRM, _interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
        yield
    except _Overdue:
        raise kind(f"{complaint} within {seconds:g} s") from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, outer_handler)
        if outer_delay:
            left = outer_delay - (time.monotonic() - began)
            signal.setitimer(signal.ITIMER_REAL, max(left, SOON), outer_interval)
