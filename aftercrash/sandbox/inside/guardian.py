"""Runs a command, and leaves nothing of it behind once standard input closes.

That happens however the harness ends, even by SIGKILL. As a child subreaper the guardian inherits every
orphan, so a daemon that starts its own session is still found, and is reaped at once when it dies.
"""

from __future__ import annotations

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress

PR_SET_CHILD_SUBREAPER = 36
PATIENCE = 25
"""Seconds for each of the two jobs at the end: the kills, and the last command."""


def descendants(pid: int, skip: Collection[int] = ()) -> list[int]:
    """Every process below `pid`, parents first, but for those of `skip` and all that is below them."""
    found = [pid]
    for parent in found:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{parent}/task"):
                with suppress(OSError), open(f"/proc/{parent}/task/{thread}/children", "rb", 0) as children:
                    found += [child for child in map(int, children.read().split()) if child not in skip]
    return found[1:]


def kill_all(scan: Callable[[], list[int]], seconds: float) -> set[int]:
    """Kill what `scan` finds, and wait until it is reaped, since a zombie still owns pid locks.

    Returns the processes that are still there after `seconds`.
    """
    dying: set[int] = set()
    deadline = time.monotonic() + seconds
    # A scan can miss an orphan on its way to a new parent, so each victim is also waited for by name.
    while (victims := scan()) or dying:
        # Stopped first, so that none sees another die and cleans up after it.
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for victim in victims:
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(victim, number)
        time.sleep(0.0003)
        dying = {each for each in (*dying, *victims) if os.path.exists(f"/proc/{each}")}
        if dying and time.monotonic() > deadline:
            break
    return dying


def keep_reaping() -> None:
    """Python runs no handler for a signal that comes just before a blocking call, so a timer makes up for it."""

    def reap(*_: object) -> None:
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass

    handle_reaping_signals(reap)
    signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)


def handle_reaping_signals(handler: Callable[..., None] | signal.Handlers) -> None:
    for number in (signal.SIGCHLD, signal.SIGALRM):
        signal.signal(number, handler)


def main() -> None:
    orders = json.loads(sys.stdin.readline())
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    keep_reaping()
    try:
        # Each later line is a command to start, as keywords of Popen.
        while line := sys.stdin.readline():
            start = json.loads(line)
            try:
                print(subprocess.Popen(stdin=subprocess.DEVNULL, stdout=2, **start).pid, flush=True)
            except OSError as error:
                print(error, flush=True)
            for descriptor in start.get("pass_fds", ()):
                os.close(descriptor)
    finally:
        kill_all(lambda: descendants(os.getpid()), PATIENCE)
        if orders["finally"]:
            with suppress(subprocess.TimeoutExpired):
                subprocess.run(
                    orders["finally"],
                    input=orders["input"].encode(),
                    cwd=orders["folder"],
                    timeout=PATIENCE,
                    check=False,
                )
        shutil.rmtree(orders["folder"], ignore_errors=True)
        signal.setitimer(signal.ITIMER_REAL, 0)


if __name__ == "__main__":
    main()
