"""Crash cases a second in `loopx.settlement`, against the recovery tests in LoopX's source archive."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from aftercrash import targets
from aftercrash.adapters.loopx import TARGET
from aftercrash.run.workers import Worker, say
from aftercrash.sandbox.guarded import Guarded
from aftercrash.search.trials import CRASHES
from benchmarks.measure import Row, crashed, job, rates, trials_of

TESTS = "tests/test_loopx_turn_settlement_recovery.py"


def settlement() -> Iterator[Row]:
    installed = targets.install(replace(TARGET, needs=lambda release: ["pytest"]), None, say)
    reading, writing = os.pipe()
    guarded = Guarded(output=writing)
    folder, source = guarded.folder, guarded.folder / f"loopx-{TARGET.pin}"
    path = os.pathsep.join([*installed.bin_path, os.environ["PATH"]])
    env = {
        "PATH": path,
        "HOME": str(folder),
        "TMPDIR": str(folder),
        "LOOPX_USAGE_PING": "0",
        "DO_NOT_TRACK": "1",
    }

    def upstream() -> int:
        guarded.start([installed.python, "-m", "pytest", "-q", str(source / TESTS)], env=env, cwd=str(folder))
        last = next(line for line in output if re.search(r" in [\d.]+s", line))
        passed = re.match(r"(\d+) passed", last)
        assert passed, last
        return int(passed[1])

    work = job("loopx.settlement", "file", kinds=("exhaustive",), faults=("crash",))

    def cases(worker: Worker) -> int:
        return len(crashed(worker, work, trials_of(worker, work, CRASHES)).crash_states)

    try:
        download = [
            "download",
            "-q",
            "--no-deps",
            "--no-binary",
            "loopx",
            "-d",
            str(folder),
            f"loopx=={TARGET.pin}",
        ]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        shutil.unpack_archive(f"{source}.tar.gz", folder)
        # The tests must import the installed release, with its bytecode, and not the archive's copy.
        shutil.rmtree(source / "loopx")
        with Worker() as worker, open(reading) as output:
            ours, theirs = rates(partial(cases, worker), upstream, rounds=2)
    finally:
        guarded.close()
        os.close(writing)
    yield Row(
        "`loopx.settlement`, crash cases a second",
        f"{ours:.1f}",
        f"{theirs:.2f}, LoopX's own tests",
        ours / theirs,
    )
