"""Replays every recorded defect on each of its bad and good releases, and keeps the table of them current."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from aftercrash import options
from aftercrash.commands.replay import job_for, judge
from aftercrash.execute.bench import Bench
from aftercrash.project import catalog, settings
from aftercrash.report.markdown import code, prose, table
from aftercrash.run.schema import Result
from aftercrash.run.workers import Pool, Task
from aftercrash.traces import counterexample
from aftercrash.traces.counterexample import Counterexample

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs/track-record.md"
MARK = "<!-- From here on, `python -m benchmarks.track_record --write` writes this page. -->"


class Check(NamedTuple):
    scenario: str
    release: str
    backend: str
    file: Path
    bad: bool


def defects() -> dict[Path, Counterexample]:
    """The counterexamples that name a release of a real target."""
    recorded = counterexample.recorded([ROOT / "counterexamples"])
    return {file: each for file, each in recorded.items() if set(each.bad) - {"0"}}


def spec(saved: Counterexample, release: str) -> str:
    target = catalog.load(catalog.Source(saved.scenario)).adapter.target
    assert target
    return f"{target.name}=={release}"


def page(recorded: Mapping[Path, Counterexample]) -> str:
    still_open = sum(each.status == "open" for each in recorded.values())
    total = f"{len(recorded)} defects: {still_open} open in the pinned release, and {len(recorded) - still_open} fixed."
    ordered = sorted(recorded.items(), key=lambda each: (each[1].scenario, each[1].status != "open"))
    rows = table(("Defect", "Bad", "Good", "Steps", "Command"), (_row(*each) for each in ordered))
    return f"{PAGE.read_text().partition(MARK)[0]}{MARK}\n\n{total}\n\n{rows}\n"


def _row(file: Path, saved: Counterexample) -> tuple[str, ...]:
    summary = saved.summary or (saved.failure.property if saved.failure else file.stem)
    credit = f" Credit: {saved.credit}" if saved.credit else ""
    good = ", ".join(saved.good) + ("; **open**" if saved.status == "open" else "")
    command = f"aftercrash replay counterexamples/{file.name} --target {spec(saved, saved.bad[-1])}"
    return (
        prose(summary) + credit,
        ", ".join(saved.bad),
        good.lstrip("; "),
        str(len(saved.steps)),
        code(command),
    )


def mismatch(saved: Counterexample, result: Result, bad: bool) -> str:
    """How a replay differs from the record, if it does."""
    if result.verdict in ("error", "inconclusive"):
        return f"not judged: {[*result.errors, *result.gaps()][0]}"
    if not result.findings:
        return "it passes" if bad else ""
    broken = result.findings[0].property
    recorded = {each.property for each in (saved.failure, *saved.also) if each}
    return "" if bad and broken in recorded else f"it breaks {broken!r}"


def problems(bench: Bench, saved: Counterexample, bad: bool, times: int) -> list[str]:
    """Each way in which a replay, on fresh processes and an empty store, differed from the record."""
    found = []
    for _ in range(times):
        bench.sandbox.kill()
        found.append(mismatch(saved, judge(bench, saved)[0], bad))
    return [each for each in found if each]


def replay_all(recorded: Mapping[Path, Counterexample], times: int) -> Iterator[tuple[Check, str]]:
    """With `times` above 1, only the last bad release is run, and that often."""
    checks = sorted(
        Check(saved.scenario, release, saved.backend, file, release in saved.bad)
        for file, saved in recorded.items()
        for release in (saved.bad[-1:] if times > 1 else (*saved.bad, *saved.good))
    )
    project, tasks = settings.load(ROOT), []
    for check in checks:
        saved = recorded[check.file]
        job = job_for(saved, project, None, spec(saved, check.release), None, None)
        tasks.append(Task(job, problems, (saved, check.bad, times)))
    with options.machine(None, None), Pool(options.workers(None)) as pool:
        for check, found in zip(checks, pool.map(tasks), strict=True):
            if isinstance(found, list):
                yield check, f"{found[0]}, {len(found)} times of {times}" if found else ""
            else:
                yield check, f"not judged: {found}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="TEXT", help="check only the files whose name holds this")
    parser.add_argument("--times", type=int, default=1, help="repeat each on its last bad release instead")
    parser.add_argument("--write", action="store_true", help="write the table, and replay nothing")
    given, recorded = parser.parse_args(), defects()
    if given.write:
        PAGE.write_text(page(recorded))
        return 0
    chosen = {
        file: each for file, each in recorded.items() if any(word in file.name for word in given.only or [""])
    }
    if not chosen or given.times < 1:
        parser.error("that leaves nothing to replay")
    wrong: set[Path] = set()
    for check, problem in replay_all(chosen, given.times):
        side = "bad " if check.bad else "good"
        print(
            f"{'WRONG' if problem else 'ok':5} {side} {check.release:8} {check.file.stem} {problem}".rstrip()
        )
        wrong |= {check.file} if problem else set()
    how = f"{given.times} times of {given.times}" if given.times > 1 else "on every release that they name"
    print(f"{len(chosen) - len(wrong)} of {len(chosen)} defects are as recorded, {how}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
