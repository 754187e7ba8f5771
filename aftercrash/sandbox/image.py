"""All that is durable at one moment."""

from __future__ import annotations

import stat
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

from aftercrash.sandbox.files.folder import Files
from aftercrash.sandbox.files.sqlite_copies import HEADER, LOGS, Copies
from aftercrash.sandbox.points import WAL_INDEX

if TYPE_CHECKING:
    from aftercrash.sandbox.postgres.rows import Rows

IDLE, NEEDED = b"an idle log", b"a log that is needed"


class Image(NamedTuple):
    files: Files
    rows: Rows | None
    memo: dict[str, Any]
    now: int
    leftovers: Files

    def identity(self) -> Hashable:
        """Equal for equal images."""
        return self._contents(self.files | self.leftovers)

    def class_of(self, is_scratch: Callable[[str], object]) -> Hashable:
        """Equal for images that differ only in scratch files."""
        return self._contents({path: entry for path, entry in self.files.items() if not is_scratch(path)})

    def touched_since(self, earlier: Image) -> set[str]:
        """The files that were written, even with the bytes that they held, and the tables that differ."""
        changed = self.files.items() ^ earlier.files.items()
        files = {path for path, entry in changed if not stat.S_ISDIR(entry.mode)}
        tables = set(self.rows.tables) ^ set(earlier.rows.tables) if self.rows and earlier.rows else set()
        return files | {name for name, _ in tables}

    def as_sqlite_sees_it(self, copies: Copies) -> Image:
        """A stand-in, for comparing only, in which each SQLite database holds what SQLite would recover.

        Of a log it keeps only that it is there, and whether the database needs it. That is no part of a class.
        """
        files, logs_left = dict(self.files), {}
        for path, entry in self.files.items():
            if not entry.content.startswith(HEADER):
                continue
            logs = {suffix: files[path + suffix].content for suffix in LOGS if path + suffix in files}
            content = copies.recovered(entry.content, logs) if any(logs.values()) else entry.content
            if content is None:
                continue
            files[path] = entry._replace(content=content)
            for suffix in logs:
                need = IDLE if content == entry.content else NEEDED
                logs_left[path + suffix] = files.pop(path + suffix)._replace(content=need)
        return self._replace(files=files, leftovers=self.leftovers | logs_left)

    def _contents(self, files: Files) -> Hashable:
        durable = ((path, entry.content) for path, entry in files.items() if not path.endswith(WAL_INDEX))
        return self.rows, *durable
