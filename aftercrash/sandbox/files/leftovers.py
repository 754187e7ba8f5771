"""What a target leaves in its HOME and TMPDIR, such as a lock: it survives a crash, but not the trace.

Processes that outlive a trace keep files there too, and those stay. Nothing records who made a file, so one
that outlasts an undisturbed call is taken for theirs.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from aftercrash.sandbox.files import folder

LARGEST_PID_FILE = 4096


class Living(NamedTuple):
    """The processes that could own a file."""

    callers: Collection[int]
    daemons: Collection[int]
    """Helpers of the target that stay warm from one trace to the next."""
    fixtures: Collection[int]


class Leftovers:
    """Made once the driver has loaded. What `preload` left is never touched."""

    def __init__(self, root: str, living: Callable[[], Living]) -> None:
        self._root, self._living = root, living
        self._tops = [f"/{name}" for name in os.listdir(root)]
        self._of_fixtures = self._paths()
        self._of_daemons: set[str] = set()
        self._from_setup: set[str] = set()
        """Files that may as well be the setup's own as a daemon's, and so are put back if none lives."""
        self._of_trace: set[str] = set()
        self._copy: folder.Files = {}
        self._planted: set[str] = set()
        """Files that `restore` made, and so no living process did."""

    def sort_new(self, after_setup: bool = False) -> None:
        """Decide whose each new file is. Call it only when no call runs, and no fault has struck."""
        new = self._paths() - self._of_fixtures - self._of_daemons - self._of_trace
        if not new:
            return
        living = self._living()
        for path in new:
            is_pid_file = self._names_one_of(path, [*living.callers, *living.daemons])
            if living.fixtures and not is_pid_file:
                self._of_fixtures |= _with_folders({path})
            elif living.daemons:
                self._of_daemons |= _with_folders({path})
                if after_setup and not is_pid_file:
                    self._from_setup.add(path)
            else:
                self._of_trace.add(path)

    def capture(self) -> folder.Files:
        """The trace's files. A daemon's are left out, or a trace with no fault would find them stale."""
        own = self._paths() - self._of_fixtures - (self._of_daemons - self._from_setup)
        if not own:
            return {}
        self._copy = folder.capture(self._root, self._copy, only=_with_folders(own))
        return self._copy

    def would_lose(self, files: folder.Files) -> bool:
        """Whether `restore` would remove a file that a living process may have made, and still need."""
        return bool(self._paths() - self._spared() - files.keys() - self._planted)

    def restore(self, files: folder.Files) -> None:
        present, spared = self._paths(), self._spared()
        self._of_trace = set(files)
        self._planted = self._of_trace - (present - self._planted)
        if files or present - spared:
            folder.restore(self._root, files, spare=spared)

    def grow_older(self, seconds: int) -> None:
        if self._paths() - (spared := self._spared()):
            folder.grow_older(self._root, seconds, spare=spared)

    def _spared(self) -> set[str]:
        if self._of_daemons and self._living().daemons:
            return self._of_fixtures | self._of_daemons
        return self._of_fixtures

    def _paths(self) -> set[str]:
        # This is asked several times for each crash state, and most targets leave nothing.
        with suppress(OSError):
            if not any(os.listdir(self._root + top) for top in self._tops):
                return set(self._tops)
        return {path for path, _ in folder.walk(self._root)}

    def _names_one_of(self, path: str, pids: Collection[int]) -> bool:
        with suppress(OSError):
            status = os.lstat(self._root + path)
            if not stat.S_ISDIR(status.st_mode) and status.st_size <= LARGEST_PID_FILE:
                numbers = re.findall(rb"\b\d+\b", folder.content_of(self._root + path, status))
                return any(int(number) in pids for number in numbers)
        return False


def _with_folders(paths: set[str]) -> set[str]:
    """The paths, and each folder above one."""
    found = set()
    for path in paths:
        above = path
        while above:
            found.add(above)
            above = above.rpartition("/")[0]
    return found
