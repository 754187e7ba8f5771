"""How long each command takes from the shell: the quick ones, and the others on an input and on ten times that."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import payments
from benchmarks.measure import Row, rates

ROOT = Path(__file__).parent.parent
TRACE = str(ROOT / "counterexamples/loopx.ownership-clock-read-before-lock.json")
SUITE = """
import sys
from dataclasses import replace
from pathlib import Path

sys.path.append({root!r})
from aftercrash import Mutant, Target
from benchmarks import suites

adapter = replace(suites.ADAPTER, driver=Path(__file__).with_name("driver.py"), target=Target("bank", "bank"))
harmless = Mutant("harmless", [("bank.py", "STATEMENTS = 5", "STATEMENTS = 6")], "nothing")
scenario = replace(suites.payments("bank.pay", suites.Payments({count}), 2), adapter=adapter, mutants=[harmless])
"""
DEFECT = ("return bool(new)", "return bool(new) and contents(self.db)[0][-3:] != [-3, -2, -1]")
GIT = ("git", "-c", "user.name=bench", "-c", "user.email=bench@example.com")


def command(folder: Path, code: int, *words: str) -> Callable[[], int]:
    def run() -> int:
        done = subprocess.run([sys.executable, "-m", *words], cwd=folder, capture_output=True, check=False)
        assert done.returncode == code, done
        return 1

    return run


def commands() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        here = partial(command, Path(folder))
        Path(folder, "test_other.py").write_text("def test_other():\n    assert True\n")
        plugged, bare = rates(here(0, "pytest"), here(0, "pytest", "-p", "no:aftercrash"), rounds=7)
        yield Row(
            "A pytest suite that doesn't use the plugin",
            f"{1000 / plugged:.0f} ms",
            f"{1000 / bare:.0f} ms without it",
        )
        timed = {"`--help`": here(0, "aftercrash", "--help"), "`list`": here(0, "aftercrash", "list")}
        timed["`doctor`"] = here(0, "aftercrash", "doctor")
        timed["`replay` of a three-step LoopX trace"] = here(1, "aftercrash", "replay", TRACE)
        here(0, "aftercrash", "init")()
        timed["`run` after `init`"] = here(1, "aftercrash", "run")
        timed["The same with `--fail-fast`"] = here(1, "aftercrash", "run", "--fail-fast")
        for name, rate in zip(timed, rates(*timed.values()), strict=True):
            yield Row(name, f"{1 / rate:.2f} s")


def wide() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as ten:
        small, large = _project(Path(one), 1), _project(Path(ten), 10)
        for (size, little), (name, much) in zip(small.items(), large.items(), strict=True):
            slow, quick = rates(much, little, rounds=1)
            baseline = f"{1 / quick:.2f} s for {size.partition(', ')[2]}"
            yield Row(name, f"{1 / slow:.2f} s", baseline, quick / slow)


def _project(folder: Path, scale: int) -> dict[str, Callable[[], int]]:
    """A checkout of the payments store, whose middle commit brings a defect, and a command for each row."""
    count, source = round(6 * scale**0.5), Path(payments.__file__).read_text()
    (folder / "pyproject.toml").write_text('[tool.aftercrash]\nscenarios = ["suite.py"]\nprofile = "ci"\n')
    (folder / "suite.py").write_text(SUITE.format(root=str(ROOT), count=count))
    (folder / "driver.py").write_text("from bank import Driver\n")
    _trace(folder / "long.json", [n % 50 + 1 for n in range(100 * scale)])
    fillers = list(range(-4, -4 - 9 * scale, -1))
    _trace(folder / "failing.json", [amount for key in (-1, -2, -3) for amount in (*fillers, key)])
    subprocess.run([*GIT, "init", "-q"], cwd=folder, check=True)
    for number in range(10 * scale):
        (folder / "bank.py").write_text(source.replace(*DEFECT) if number >= 5 * scale else source)
        for words in (("add", "bank.py"), ("commit", "-q", "--allow-empty", "-m", f"Commit {number}")):
            subprocess.run([*GIT, *words], cwd=folder, check=True)

    def cli(code: int, words: str) -> Callable[[], int]:
        return command(folder, code, "aftercrash", *words.split())

    # One real shard, which is large enough to have crashed the target, stands for all of them.
    cli(0, "run --shard 1/3 -j 1 --out part")()
    report = json.loads((folder / "part/report.json").read_text())
    for number in range(1, 10 * scale + 1):
        report["results"][0]["shard"] = [number, 10 * scale]
        (part := folder / f"parts/{number}").mkdir(parents=True)
        (part / "report.json").write_text(json.dumps(report))
    steps, plugin = f"{count**2} writing steps", ("--aftercrash", "bank.pay", "--aftercrash-jobs", "1")
    return {
        f"`run` with every report, {steps}": cli(0, "run -j 1 --out out"),
        f"The pytest plugin, {steps}": command(folder, 0, "pytest", *plugin),
        f"`compare`, {steps}": cli(0, "compare --base HEAD~1 --head . -j 1"),
        f"`mutants` that finds nothing, {steps}": cli(1, "mutants -j 1"),
        f"`replay`, {100 * scale:,} steps": cli(0, "replay long.json"),
        f"`shrink`, {3 * len(fillers) + 3} steps": cli(0, "shrink failing.json"),
        f"`bisect`, {10 * scale} commits": cli(
            0, f"bisect failing.json --good HEAD~{10 * scale - 1} --bad HEAD"
        ),
        f"`merge`, {10 * scale} shards": cli(0, "merge parts"),
        f"`check`, {50_000 * scale:,} transitions": cli(
            0, f"check loopx.ownership --depth 20 --transitions {50_000 * scale}"
        ),
    }


def _trace(file: Path, amounts: list[int]) -> None:
    steps = [{"actor": "a", "do": "pay", "with": {"amount": amount}} for amount in amounts]
    file.write_text(json.dumps({"format": 1, "scenario": "bank.pay", "backend": "sqlite", "steps": steps}))
