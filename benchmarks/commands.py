"""How long each quick command takes, from the shell."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measure import Row, rates

TRACE = str(Path(__file__).parent.parent / "counterexamples/loopx.ownership-clock-read-before-lock.json")


def commands() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:

        def command(code: int, *words: str) -> Callable[[], int]:
            def run() -> int:
                done = subprocess.run(
                    [sys.executable, "-m", *words], cwd=folder, capture_output=True, check=False
                )
                assert done.returncode == code, done
                return 1

            return run

        Path(folder, "test_other.py").write_text("def test_other():\n    assert True\n")
        plugged, bare = rates(command(0, "pytest"), command(0, "pytest", "-p", "no:aftercrash"), rounds=7)
        yield Row(
            "A pytest suite that doesn't use the plugin",
            f"{1000 / plugged:.0f} ms",
            f"{1000 / bare:.0f} ms without it",
        )
        command(0, "aftercrash", "init")()
        timed = {
            "`--help`": command(0, "aftercrash", "--help"),
            "`list`": command(0, "aftercrash", "list"),
            "`replay` of a three-step LoopX trace": command(1, "aftercrash", "replay", TRACE),
            "`run`, to the first counterexample after `init`": command(1, "aftercrash", "run"),
        }
        for name, rate in zip(timed, rates(*timed.values()), strict=True):
            yield Row(name, f"{1 / rate:.2f} s")
