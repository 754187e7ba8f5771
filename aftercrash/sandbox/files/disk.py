"""What a power loss would leave of a folder.

The fault model is strict POSIX: a file's bytes are safe once the file is synced, and its name once its
folder is. A loss drops all unsynced data, all unsynced names, or both, or it tears the write in progress.
"""

from __future__ import annotations

import os
import stat

from aftercrash.sandbox.files.folder import Entry, Files, content_of
from aftercrash.sandbox.files.seccomp import FileStop


class Disk:
    """Follows the syncs in a folder, which counts as wholly synced at the start."""

    def __init__(self, root: str) -> None:
        self._pins: dict[int, int] = {}
        self._names: dict[int, dict[str, int]] = {}
        self._data: dict[int, bytes] = {}
        self._write_through: set[int] = set()
        self._root = self._pin(root)
        self._sync(self._root, deep=True)

    def note(self, stop: FileStop) -> None:
        """Take in an operation that is about to be let through."""
        if stop.kind == "sync-all":
            self._sync(self._root, deep=True)
        elif stop.kind == "sync":
            self._sync(self._pin(stop.descriptor, follow=True), deep=False)
        elif stop.kind == "write":
            inode = self._pin(stop.descriptor, follow=True)
            if stop.position()[1] & os.O_DSYNC:
                self._write_through.add(inode)
            elif inode in self._write_through:
                self._write_through.remove(inode)
                self._sync(inode, deep=False)

    def left(self, how: str, prefix: str) -> Files:
        """The files that are left, with paths that start with `prefix`."""
        files: Files = {}
        self._collect(self._root, prefix, how, files)
        return files

    def close(self) -> None:
        for pin in self._pins.values():
            os.close(pin)

    def _collect(self, inode: int, path: str, how: str, files: Files, above: tuple[int, ...] = ()) -> None:
        status = os.fstat(self._pins[inode])
        if stat.S_ISDIR(status.st_mode):
            files[path] = Entry(status.st_mode, b"", status.st_mtime_ns)
            names = self._names.get(inode, {}) if how in ("all", "names") else self._listing(inode)
            for name, child in names.items():
                if child not in above:
                    self._collect(child, f"{path}/{name}", how, files, (*above, inode))
        elif stat.S_ISLNK(status.st_mode):
            files[path] = Entry(
                status.st_mode, os.readlink(b"", dir_fd=self._pins[inode]), status.st_mtime_ns
            )
        elif stat.S_ISREG(status.st_mode):
            lost = how in ("all", "data") and inode not in self._write_through
            content = self._data.get(inode, b"") if lost else content_of(self._path(inode), status)
            files[path] = Entry(status.st_mode, content, status.st_mtime_ns)

    def _sync(self, inode: int, deep: bool) -> None:
        status = os.fstat(self._pins[inode])
        if stat.S_ISDIR(status.st_mode):
            self._names[inode] = self._listing(inode)
            for child in self._names[inode].values() if deep else ():
                self._sync(child, deep)
        elif stat.S_ISREG(status.st_mode):
            self._data[inode] = content_of(self._path(inode), status)

    def _listing(self, inode: int) -> dict[str, int]:
        listing = {}
        for name in sorted(os.listdir(self._path(inode))):
            try:
                listing[name] = self._pin(f"{self._path(inode)}/{name}")
            except FileNotFoundError:
                continue
        return listing

    def _pin(self, file: str, follow: bool = False) -> int:
        """Hold a file open, so that it outlives its names and its inode number is not used again."""
        pin = os.open(file, os.O_PATH | (0 if follow else os.O_NOFOLLOW))
        inode = os.fstat(pin).st_ino
        if self._pins.setdefault(inode, pin) != pin:
            os.close(pin)
        return inode

    def _path(self, inode: int) -> str:
        return f"/proc/self/fd/{self._pins[inode]}"


def torn(files: Files, path: str, stop: FileStop) -> Files:
    """The files with half of a write in them."""
    if path not in files:
        return files
    data, (offset, _), old = stop.half(), stop.position(), files[path].content
    content = old[:offset].ljust(offset, b"\0") + data + old[offset + len(data) :]
    return files | {path: files[path]._replace(content=content)}
