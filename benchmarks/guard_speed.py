"""How long the source guard takes for 100,000 lines of real code: the standard library's."""

from __future__ import annotations

import sysconfig
import time
from pathlib import Path

from aftercrash.guard.config import Config
from aftercrash.guard.scan import scan

LINES = 100_000


def main() -> None:
    library = Path(sysconfig.get_path("stdlib"))
    files, lines = [], 0
    for file in sorted(library.glob("*.py")):
        if lines < LINES:
            files.append(file)
            lines += file.read_bytes().count(b"\n")
    wall, cpu = time.perf_counter(), time.process_time()
    result = scan(files, library, Config.model_validate({"still-wrapped": ["DependencyAdded"]}))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    if result.unreadable:
        raise SystemExit(f"files were left unchecked: {result.unreadable}")
    print(f"guard: {lines:,} lines in {result.files} files took {wall:.2f} s ({cpu:.2f} s of CPU)")


if __name__ == "__main__":
    main()
