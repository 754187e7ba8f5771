"""A private folder, and processes, that are gone afterwards however the harness ends."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from aftercrash.errors import HarnessError, Unavailable
from aftercrash.sandbox import limits
from aftercrash.sandbox.inside import guardian
from aftercrash.unix import fcntl

PREFIX = "aftercrash-tmp-"
ROOM = 1 << 30


class Guarded:
    """A folder and a guardian process. At the end the guardian runs `last`, with `last_input` as its input.

    `output` is a descriptor for all that the processes print. Those of `pass_fds` can be handed on once.
    """

    def __init__(
        self,
        output: int = subprocess.DEVNULL,
        pass_fds: Sequence[int] = (),
        last: Sequence[str] = (),
        last_input: str = "",
        root: Path | None = None,
    ) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=root or scratch_root())).resolve()
        # The guardian holds this lock, which tells a later run that the folder is in use.
        lock = os.open(self.folder, os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_EX)
        self._guardian = subprocess.Popen(
            [sys.executable, "-I", "-S", guardian.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            pass_fds=(lock, *pass_fds),
            start_new_session=True,
            cwd="/",
            text=True,
        )
        os.close(lock)
        self.pid = self._guardian.pid
        self._send({"folder": str(self.folder), "finally": list(last), "input": last_input})

    def start(self, args: Sequence[str], **popen: Any) -> int:
        """Start a command under the guardian, and return its pid. `popen` holds JSON keywords of Popen."""
        assert self._guardian.stdout
        with limits.time_limit(limits.HOUSEKEEPING, Unavailable, f"{args[0]} did not start"):
            self._send({"args": list(args), **popen})
            answer = self._guardian.stdout.readline().strip()
        if not answer.isdigit():
            raise HarnessError(f"could not start {args[0]}: {answer}")
        return int(answer)

    def processes(self) -> list[int]:
        return guardian.descendants(self.pid)

    def kill(self, scan: Callable[[], list[int]] | None = None) -> None:
        """Kill the processes that `scan` finds, or else all, until none is left."""
        if left := guardian.kill_all(scan or self.processes, limits.HOUSEKEEPING):
            raise Unavailable(
                f"process {min(left)} was killed, and did not go away within {limits.HOUSEKEEPING:g} s"
            )

    def close(self) -> None:
        if self._guardian.returncode is None:
            try:
                self._guardian.communicate(timeout=limits.HOUSEKEEPING)
            except subprocess.TimeoutExpired:
                # The orphans of a killed guardian could not be found, so they go first.
                guardian.kill_all(self.processes, 0)
                self._guardian.kill()
                raise Unavailable(
                    f"{self.folder} was not cleared within {limits.HOUSEKEEPING:g} s; the next run clears it"
                ) from None

    def _send(self, message: dict[str, Any]) -> None:
        print(json.dumps(message), file=self._guardian.stdin, flush=True)


def scratch_root() -> Path:
    """Memory where there is room, since syncs dominate the cost of a step on a disk."""
    memory = Path("/dev/shm")
    roomy = os.access(memory, os.W_OK) and shutil.disk_usage(memory).free > ROOM
    return memory if roomy else Path(tempfile.gettempdir())


def clear_abandoned() -> None:
    """Remove this user's folders whose guardian was itself killed."""
    roots = {"/dev/shm", "/tmp", "/var/tmp", tempfile.gettempdir()}
    for folder in (each for root in roots for each in Path(root).glob(f"{PREFIX}*")):
        with suppress(OSError):
            lock = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
            try:
                status = os.fstat(lock)
                # A folder made a moment ago may not be locked yet.
                if status.st_uid == os.getuid() and time.time() - status.st_mtime > 2:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
            finally:
                os.close(lock)
