"""Names the points of a step, so that a name means the same in every run."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Sequence
from functools import lru_cache, partial

from aftercrash.api.adapter import Adapter
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.sandbox.files.seccomp import FileStop
from aftercrash.sandbox.stop import Stop
from aftercrash.traces.trace import CHANGE_NOTHING

RANDOM = (
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    r"[0-9a-f]{8,}",
    r"(?<=tmp)[a-z0-9_]{8}\b",
    r"(?<=[.-])[a-z0-9_]{8}(?=\.tmp$)",
    r"\d{2,}",
)
HARMLESS = (
    "/dev/null",
    "/dev/tty*",
    "/dev/pts/*",
    "/dev/std*",
    "/dev/fd/*",
    "/dev/zero*",
    "/proc/*",
    "/memfd:*",
)
STATELESS = ("*/__pycache__*", "/dev/shm/sem.*")
WORLD = "world/"
WAL_INDEX = "-shm"
"""SQLite builds this file anew after a crash, so nothing in it is durable."""


def globs(patterns: Sequence[str]) -> re.Pattern[str]:
    """Matches a path that fits a pattern, either whole or from any of its folders on."""
    return re.compile("|".join(f"(?:.*/)?{fnmatch.translate(pattern)}" for pattern in patterns) or "(?!)")


class Namer:
    def __init__(self, adapter: Adapter, data: str, private: Sequence[str]) -> None:
        self._data = data + "/"
        self.canonical = lru_cache(4096)(
            partial(re.compile("|".join([*adapter.random_names, *RANDOM])).sub, "*")
        )
        self._ignored = globs([*HARMLESS, *STATELESS, *adapter.outside])
        self._private = tuple(f"{folder}/" for folder in private)
        self.is_scratch = lru_cache(4096)(globs(adapter.scratch).match)

    def name(self, stop: Stop) -> bool:
        """Give a stop its kind and path, or return False if it is no point."""
        stop.durable = True
        return not isinstance(stop, FileStop) or self._place(stop)

    def _place(self, stop: FileStop) -> bool:
        if stop.kind == "sync-all":
            stop.path, stop.durable = "", False
            return True
        if stop.kind == "open" and not stop.file.startswith(self._data):
            # Most are the target's own code, and resolving each would slow its start.
            return False
        if stop.kind == "rename" and not self._holds_state(stop.file) and self._holds_state(stop.source()):
            stop.kind, stop.file = "unlink", stop.source()
        if stop.kind == "write" and stop.file.startswith(self._private) and stop.has_other_names():
            raise Unavailable(f"the target writes {stop.file}, which may be a hard link into its store")
        if not stop.file.startswith("/") or stop.file.startswith(self._private):
            return False
        try:
            if stop.changes_nothing():
                return False
        except OSError:
            return False
        if not stop.file.startswith(self._data):
            stop.file = os.path.realpath(stop.file)
        if not stop.file.startswith(self._data):
            if stop.kind in ("write", "mmap") and not self._harmless(stop.file):
                raise HarnessError(
                    f"the target wrote {stop.file}, outside the watched folder. Keep its store under "
                    "ctx.store, or list the file in Adapter(outside=[...]) if it holds no state"
                )
            return False
        path = stop.file.removeprefix(self._data).removesuffix(" (deleted)")
        path = "." if path == "store" else path.removeprefix("store/")
        if path.endswith(WAL_INDEX) and stop.kind != "lock":
            return False
        if stop.kind == "mmap":
            raise Unavailable(
                f"the target maps {path} into memory, and writes through a mapping can't be seen"
            )
        stop.path = self.canonical(path)
        stop.durable = stop.kind not in (*CHANGE_NOTHING, "mkdir") and not self.is_scratch(path)
        return True

    def _holds_state(self, file: str) -> bool:
        file = file if file.startswith(self._data) else os.path.realpath(file)
        path = file.removeprefix(self._data).removeprefix("store/")
        return file.startswith(self._data) and not self.is_scratch(path)

    def _harmless(self, file: str) -> bool:
        return (
            bool(self._ignored.match(file)) or file.startswith(self._private) or file.endswith(" (deleted)")
        )
