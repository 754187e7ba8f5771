"""`python -m benchmarks.soak WORDS...` runs `aftercrash run WORDS...`, and watches what its processes hold."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from aftercrash.sandbox.inside.guardian import descendants
from benchmarks.measure import Row

EVERY = 2
PARTS = 5


def held(harness: int) -> tuple[int, int, int]:
    """The megabytes and descriptors of the harness's largest process, and the number of all processes."""
    family, megabytes, descriptors = [harness, *descendants(harness)], [0], [0]
    for pid in family:
        with suppress(OSError):
            if pid == harness or b"multiprocessing" in Path(f"/proc/{pid}/cmdline").read_bytes():
                pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
                megabytes.append(pages * os.sysconf("SC_PAGE_SIZE") >> 20)
                descriptors.append(len(os.listdir(f"/proc/{pid}/fd")))
    return max(megabytes), max(descriptors), len(family)


def main(words: list[str]) -> int:
    started, samples = time.monotonic(), []
    with subprocess.Popen([sys.executable, "-m", "aftercrash", "run", *words]) as harness:
        while harness.poll() is None:
            samples.append(held(harness.pid))
            time.sleep(EVERY)
    minutes = (time.monotonic() - started) / 60
    parts = [samples[len(samples) * n // PARTS : len(samples) * (n + 1) // PARTS] for n in range(PARTS)]
    for column, name in enumerate(("Megabytes", "Descriptors", "Processes")):
        peaks = ", ".join(str(max(sample[column] for sample in part)) for part in parts if part)
        print(Row(f"{name}, at most, in each fifth of {minutes:.0f} minutes", peaks))
    return harness.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
