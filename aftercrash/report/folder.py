"""A folder that may hold other people's files. Only what aftercrash wrote, and nobody edited, is replaced."""

from __future__ import annotations

import glob
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from itertools import count
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, ValidationError

BOOKKEEPING = ".aftercrash-written"
LOCK_SECONDS = 30


class Entry(BaseModel):
    about: str
    """What the file holds. A file is replaced only by a newer text about the same thing."""
    digests: list[str]
    """Of its text, and of the one before, which is still there if the writer was killed."""


class Manifest(BaseModel):
    files: dict[str, Entry] = {}


class Folder:
    """Names are relative to it, and have forward slashes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._manifest = path / BOOKKEEPING / "manifest.json"
        self._written: set[str] = set()

    def write(self, name: str, text: str, about: str = "", replace: bool = True) -> str:
        """Write the text under `name_for`, and return that name."""
        data = text.encode()
        with self._locked() as manifest:
            name = self.name_for(name, text, about, replace)
            digest, present = sha256(data).hexdigest(), _digest(self.path / name)
            if present != digest:
                manifest.files[name] = Entry(about=about, digests=[digest, present] if present else [digest])
                _move_in(self._manifest, manifest.model_dump_json(indent=1).encode())
                _move_in(self.path / name, data)
                self._written.add(name)
        return name

    def name_for(self, name: str, text: str, about: str = "", replace: bool = True) -> str:
        """This name, or else the first of its alternatives, that is free or holds this very text."""
        digest = sha256(text.encode()).hexdigest()

        def is_free(name: str) -> bool:
            if not os.path.lexists(self.path / name) or _digest(self.path / name) == digest:
                return True
            return replace and self.is_ours(name, about)

        return next(filter(is_free, _names(name)))

    def remove(self, name: str) -> None:
        """Remove a file, unless it is somebody else's or has been edited."""
        with self._locked() as manifest:
            if self._is_ours(name, manifest):
                (self.path / name).unlink()
                del manifest.files[name]
                _move_in(self._manifest, manifest.model_dump_json(indent=1).encode())

    def has_written(self, name: str) -> bool:
        """Whether this very object wrote the file."""
        return name in self._written

    def is_ours(self, name: str, about: str = "") -> bool:
        """Whether aftercrash wrote the file about this, and nobody has edited it."""
        manifest = self._read_manifest()
        return self._is_ours(name, manifest) and manifest.files[name].about == about

    def _is_ours(self, name: str, manifest: Manifest) -> bool:
        return name in manifest.files and _digest(self.path / name) in manifest.files[name].digests

    def _read_manifest(self) -> Manifest:
        try:
            return Manifest.model_validate_json(self._manifest.read_bytes())
        except (OSError, ValidationError):
            # With no manifest, every file counts as somebody else's.
            return Manifest()

    @contextmanager
    def _locked(self) -> Iterator[Manifest]:
        # It is slow to load, and most commands write nothing.
        from filelock import FileLock

        home = self._manifest.parent
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / "lock", timeout=LOCK_SECONDS):
            if not os.path.lexists(home / ".gitignore"):
                _move_in(home / ".gitignore", b"*\n")
            yield self._read_manifest()


def versions(file: Path) -> list[Path]:
    """The file and its alternatives, as far as they exist."""
    return [*file.parent.glob(glob.escape(file.name)), *sorted(file.parent.glob(alternatives(file.name)))]


def alternatives(name: str) -> str:
    """A glob for the names that stand in for this one when it is taken."""
    return _alternative(glob.escape(name), "[0-9]*")


def _names(name: str) -> Iterator[str]:
    yield name
    for number in count(2):
        yield _alternative(name, str(number))


def _alternative(name: str, number: str) -> str:
    path = PurePosixPath(name)
    return str(path.with_stem(f"{path.stem}.alt{number}"))


def _digest(file: Path) -> str | None:
    """None for whatever is not a plain file that can be read."""
    try:
        if file.is_file() and not file.is_symlink():
            return sha256(file.read_bytes()).hexdigest()
    except OSError:
        pass
    return None


def _move_in(file: Path, data: bytes) -> None:
    """Replace a file in one move, so that an interrupted run leaves it whole."""
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary = file.with_name(f".aftercrash-{secrets.token_hex(8)}")
    try:
        temporary.write_bytes(data)
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)
