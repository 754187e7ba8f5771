"""All that is durable at one moment."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

from aftercrash.sandbox.files.folder import Files
from aftercrash.sandbox.points import WAL_INDEX

if TYPE_CHECKING:
    from aftercrash.sandbox.postgres.rows import Rows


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

    def _contents(self, files: Files) -> Hashable:
        durable = ((path, entry.content) for path, entry in files.items() if not path.endswith(WAL_INDEX))
        return self.rows, *durable
