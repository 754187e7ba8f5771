"""The File backend: a log with one checksummed line for each commit."""

from __future__ import annotations

import json
import mmap
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from .. import disk
from .base import Json, Storage


class FileStorage(Storage):
    def __init__(self, folder: Path) -> None:
        self._log = folder / "log"
        self._replayed: dict[str, Json] | None = None

    def create(self) -> None:
        self._log.touch()
        disk.sync(self._log.parent)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with disk.locked(self._log.parent):
            self._replayed = None
            self._cut_torn_tail()
            # The last holder may have died between its write and its sync.
            disk.sync(self._log)
            yield

    def get(self, key: str) -> Json | None:
        return self._documents().get(key)

    def under(self, prefix: str) -> dict[str, Json]:
        return {key: value for key, value in self._documents().items() if key.startswith(prefix)}

    def after(self, sequence: int) -> list[Json]:
        found: list[Json] = []
        for commit in self._newest_first():
            for record in reversed(commit["records"]):
                if record["sequence"] <= sequence:
                    return found[::-1]
                found.append(record)
        return found[::-1]

    def write(
        self, documents: Mapping[str, Json | None], records: Sequence[Json] = (), drop_through: int = 0
    ) -> None:
        if drop_through:
            kept = [_line({}, [record]) for record in (*self.after(drop_through), *records)]
            disk.replace(self._log, b"".join([_line({**self._documents(), **documents}, []), *kept]))
        else:
            with self._log.open("ab") as log:
                log.write(_line(documents, records))
                log.flush()
                os.fsync(log.fileno())
        self._replayed = None

    def close(self) -> None:
        """Nothing stays open between calls."""

    def _documents(self) -> dict[str, Json]:
        if self._replayed is None:
            latest: dict[str, Json | None] = {}
            for commit in reversed(list(self._newest_first())):
                latest |= commit["documents"]
            self._replayed = {key: value for key, value in latest.items() if value is not None}
        return self._replayed

    def _cut_torn_tail(self) -> None:
        """A truncation is one step, so a crash during the repair loses nothing."""
        start, last = next(self._lines(), (0, b""))
        if last and not _whole(last):
            os.truncate(self._log, start)

    def _newest_first(self) -> Iterator[Json]:
        for start, line in self._lines():
            if not _whole(line):
                raise OSError(f"{self._log} is damaged at byte {start}")
            yield json.loads(line[9:])

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        """Each line with its offset, from the end, so that recent records cost no more in a long log."""
        if not (end := self._log.stat().st_size):
            return
        with self._log.open("rb") as log, mmap.mmap(log.fileno(), end, access=mmap.ACCESS_READ) as data:
            while end:
                start = data.rfind(b"\n", 0, end - 1) + 1
                yield start, data[start:end]
                end = start


def _line(documents: Mapping[str, Json | None], records: Sequence[Json]) -> bytes:
    body = json.dumps({"documents": documents, "records": records}).encode() + b"\n"
    return b"%08x %s" % (zlib.crc32(body), body)


def _whole(line: bytes) -> bool:
    return line.endswith(b"\n") and line[:8] == b"%08x" % zlib.crc32(line[9:])
