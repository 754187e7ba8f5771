"""How long the source guard takes for 100,000 lines of real code: the standard library's."""

from __future__ import annotations

import sysconfig
import time
from collections.abc import Iterator
from pathlib import Path

from aftercrash.guard.config import Config
from aftercrash.guard.scan import scan
from benchmarks.measure import Row

LINES = 100_000


def guard() -> Iterator[Row]:
    library = Path(sysconfig.get_path("stdlib"))
    files, lines = [], 0
    for file in sorted(library.glob("*.py")):
        if lines < LINES:
            files.append(file)
            lines += file.read_bytes().count(b"\n")
    started = time.perf_counter()
    result = scan(files, library, Config.model_validate({"still-wrapped": ["DependencyAdded"]}))
    seconds = time.perf_counter() - started
    if result.unreadable:
        raise SystemExit(f"files were left unchecked: {result.unreadable}")
    yield Row(f"`guard` on {lines:,} lines", f"{seconds:.2f} s")
