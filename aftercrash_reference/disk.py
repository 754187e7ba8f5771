"""File operations that survive a crash and a power loss."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync(path: Path) -> None:
    with _opened(path) as descriptor:
        os.fsync(descriptor)


def make_folder(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    sync(folder.parent)


def replace(path: Path, data: bytes) -> None:
    """Give a file new content, all or nothing. The caller holds the lock, so one temporary name will do."""
    temporary = path.with_suffix(".tmp")
    temporary.write_bytes(data)
    sync(temporary)
    temporary.replace(path)
    sync(path.parent)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Exclude other processes. The kernel frees the lock of one that dies."""
    with _opened(folder) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        # The last holder may have died between a rename or an unlink and its sync.
        os.fsync(descriptor)
        yield
