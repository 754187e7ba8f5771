"""Large content, in files that are named by its digest. Callers hold the run's lock."""

from __future__ import annotations

from collections.abc import Set
from pathlib import Path

from . import disk
from .records import Refused, digest


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, data: bytes) -> str:
        name = digest(data)
        disk.replace(self.folder / name, data)
        return name

    def get(self, name: str) -> bytes:
        data = (self.folder / name).read_bytes()
        if digest(data) != name:
            raise Refused("damaged", f"the bytes of {name} no longer match their digest")
        return data

    def keep_only(self, names: Set[str]) -> None:
        for path in sorted(self.folder.iterdir()):
            if path.name not in names:
                path.unlink()
        disk.sync(self.folder)
