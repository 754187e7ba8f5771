"""Copies a folder into memory, and puts such a copy back."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import NamedTuple

from aftercrash.errors import Unavailable

LARGEST_FILE = 64 << 20


class Entry(NamedTuple):
    mode: int
    content: bytes = b""
    """A file's bytes, or where a symbolic link points."""
    mtime_ns: int = 0
    twin: str = ""
    """An earlier path that is the same file."""


Files = dict[str, Entry]
"""Entries by relative path, each folder before what it holds."""


def walk(root: str, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    # A thread that is not held may remove a name while we look.
    with suppress(FileNotFoundError):
        for name in sorted(os.listdir(root + prefix)):
            path = f"{prefix}/{name}"
            try:
                status = os.lstat(root + path)
            except FileNotFoundError:
                continue
            yield path, status
            if stat.S_ISDIR(status.st_mode):
                yield from walk(root, path)


def content_of(file: str, status: os.stat_result) -> bytes:
    if stat.S_ISLNK(status.st_mode):
        return os.fsencode(os.readlink(file))
    if not stat.S_ISREG(status.st_mode) or not status.st_size:
        return b""
    if status.st_size > LARGEST_FILE:
        raise Unavailable(
            f"{os.path.basename(file)} is over the limit of {LARGEST_FILE >> 20} MiB for one file"
        )
    descriptor = os.open(file, os.O_RDONLY)
    try:
        return os.read(descriptor, status.st_size)
    finally:
        os.close(descriptor)


def capture(root: str, previous: Files, only: Container[str] | None = None) -> Files:
    """Read a folder. Bytes that `previous` holds are shared with it, so a series of copies stays small."""
    files: Files = {}
    first_names: dict[int, str] = {}
    for path, status in walk(root):
        if only is not None and path not in only:
            continue
        if stat.S_ISDIR(status.st_mode):
            files[path] = Entry(status.st_mode, b"", status.st_mtime_ns)
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            try:
                content = content_of(root + path, status)
            except FileNotFoundError:
                continue
            if (old := previous.get(path)) and old.content == content:
                content = old.content
            first = first_names.setdefault(status.st_ino, path)
            files[path] = Entry(status.st_mode, content, status.st_mtime_ns, "" if first == path else first)
    return files


def restore(root: str, files: Files, age: int = 0, spare: Container[str] = ()) -> None:
    """Make a folder equal to a copy, `age` seconds older. A file that differs gets a new inode.

    A path in `spare` that exists is left as it is.
    """
    spared: set[str] = set()
    kept: dict[str, int] = {}
    # The walk is lazy, so it never enters a folder that has just been removed.
    for path, status in walk(root):
        if path in spare:
            spared.add(path)
            continue
        entry = files.get(path)
        if stat.S_ISDIR(status.st_mode):
            if entry and entry.mode == status.st_mode:
                kept[path] = status.st_mtime_ns
            else:
                shutil.rmtree(root + path, ignore_errors=True)
            continue
        with suppress(FileNotFoundError):
            alike = (
                entry
                and not entry.twin
                and (entry.mode, len(entry.content)) == (status.st_mode, status.st_size)
            )
            if entry and alike and status.st_nlink == 1 and content_of(root + path, status) == entry.content:
                kept[path] = status.st_mtime_ns
            else:
                os.unlink(root + path)
    if spared:
        files = {path: entry for path, entry in files.items() if path not in spared}
    for path, entry in files.items():
        if path not in kept:
            _create(root, path, entry)
    for path, entry in files.items():
        if kept.get(path) != (mtime := entry.mtime_ns - age * 10**9):
            os.utime(root + path, ns=(mtime, mtime), follow_symlinks=False)


def _create(root: str, path: str, entry: Entry) -> None:
    if stat.S_ISDIR(entry.mode):
        os.mkdir(root + path, stat.S_IMODE(entry.mode))
    elif entry.twin:
        os.link(root + entry.twin, root + path, follow_symlinks=False)
    elif stat.S_ISLNK(entry.mode):
        os.symlink(entry.content, root + path)
    else:
        descriptor = os.open(root + path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, stat.S_IMODE(entry.mode))
        try:
            os.fchmod(descriptor, stat.S_IMODE(entry.mode))
            if os.write(descriptor, entry.content) < len(entry.content):
                raise Unavailable(f"there is no room left in {os.path.dirname(root)}")
        finally:
            os.close(descriptor)


def grow_older(root: str, seconds: int, spare: Container[str] = ()) -> None:
    """Age every file, since lock files often time out by their mtime."""
    for path, status in walk(root):
        if path in spare:
            continue
        with suppress(FileNotFoundError):
            mtime = status.st_mtime_ns - seconds * 10**9
            os.utime(root + path, ns=(mtime, mtime), follow_symlinks=False)
