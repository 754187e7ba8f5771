"""The user's cache: folders that are built once, shared by runs, and rebuilt when they are broken."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from aftercrash.errors import HarnessError, Unavailable
from aftercrash.unix import fcntl

Say = Callable[[str], None]
"""Prints one line to the user."""

READY = "aftercrash-ready.json"
PATIENCE = 1800
"""Seconds for one download or build, or for another run to finish one."""


def cache_dir() -> Path:
    if chosen := os.environ.get("AFTERCRASH_CACHE"):
        return Path(chosen).expanduser().resolve()
    from platformdirs import user_cache_path

    return user_cache_path("aftercrash").resolve()


def place(kind: str, label: str, *key: object) -> Path:
    """The folder for one thing. It is named by all that went into it, so it is never out of date."""
    digest = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
    return cache_dir() / kind / f"{re.sub(r'[^A-Za-z0-9.]+', '-', label)}-{digest}"


def facts_of(folder: Path) -> dict[str, Any] | None:
    """What the folder's builder recorded, if it finished."""
    with suppress(OSError, ValueError):
        return dict(json.loads((folder / READY).read_bytes()))
    return None


def built(
    folder: Path, build: Callable[[], dict[str, Any]], sound: Callable[[dict[str, Any]], bool]
) -> dict[str, Any]:
    """The facts that `build` returned on filling `folder`. It runs again if they are no longer `sound`."""

    def usable() -> dict[str, Any] | None:
        with suppress(OSError, KeyError):
            if (facts := facts_of(folder)) is not None and sound(facts):
                return facts
        return None

    if (facts := usable()) is not None:
        return facts
    with locked(folder):
        if (facts := usable()) is not None:
            return facts
        (folder / READY).unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
        try:
            facts = build()
            (folder / READY).write_text(json.dumps(facts))
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return facts


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Tools inherit the lock: one that outlives a killed run is still writing to the folder."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{folder}.lock", "a") as lock:
            os.set_inheritable(lock.fileno(), True)
            _take(lock.fileno(), folder)
            try:
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)
    except OSError as error:
        raise HarnessError(f"could not fill the cache (AFTERCRASH_CACHE moves it): {error}") from None


def _take(lock: int, folder: Path) -> None:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        time.sleep(0.02)
    raise Unavailable(f"another process has held {folder}.lock for {PATIENCE:g} s")


def run(failure: str, args: Sequence[str | Path], input: str = "", **popen: Any) -> str:
    """A tool's output. If it fails, `failure` and its last words make the message."""
    popen.setdefault("timeout", PATIENCE)
    try:
        done = subprocess.run(
            args, input=input, capture_output=True, text=True, errors="replace", close_fds=False, **popen
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HarnessError(without_secrets(f"{failure}: {error}")) from None
    if done.returncode:
        last_words = "\n".join((done.stderr or done.stdout).strip().splitlines()[-20:])
        raise HarnessError(without_secrets(f"{failure}: {last_words}"))
    return str(done.stdout)


def without_secrets(text: str) -> str:
    return re.sub(r"(https?://)[^/\s]+@", r"\1", text)
