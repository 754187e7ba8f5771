"""Which recorded defects and mutants a search finds unaided, and the CPU that it takes to find each.

It drives the command line alone, so `--checkout` can measure another commit in the same way.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

from aftercrash.errors import HarnessError
from aftercrash.project import catalog
from aftercrash.sandbox.inside.guardian import descendants
from aftercrash.traces import counterexample
from aftercrash.traces.counterexample import Counterexample, Signature
from benchmarks.track_record import ROOT, defects, spec

LOOK_EVERY = 0.1
AFTERCRASH = (sys.executable, "-m", "aftercrash")


class Hunt(NamedTuple):
    scenario: str
    backend: str
    target: str


class Detection(NamedTuple):
    name: str
    backend: str
    seconds: float | None
    """Of CPU, or None if it was missed."""


def tree_cpu(pid: int) -> float:
    """Seconds that a process and all below it have run. Daemons and databases stay below their guardians."""
    ticks = 0
    for each in (pid, *descendants(pid)):
        with suppress(OSError):
            fields = Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split()
            # Its own time, and that of the children that it has reaped.
            ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def without_records(checkout: Path, folder: Path) -> dict[str, str]:
    """The environment for a copy of a checkout that has no records, as older commits lack `--no-records`."""
    copy = folder / "checkout"
    shutil.copytree(checkout, copy, symlinks=True, ignore=shutil.ignore_patterns(".*", "out"))
    for record in copy.glob("counterexamples/*.json"):
        record.unlink()
    install = [sys.executable, "-m", "uv", "pip", "install", "-q", "--no-deps", "--python", sys.executable]
    subprocess.run([*install, "--target", folder / "installed", copy], check=True)
    return os.environ | {"PYTHONPATH": str(folder / "installed")}


def hunts(only: list[str], own_backend: bool) -> dict[Hunt, dict[str, Counterexample]]:
    """Each record, on its last bad release and each backend where its trace fails."""
    found: dict[Hunt, dict[str, Counterexample]] = defaultdict(dict)
    for file, saved in defects().items():
        if only and not any(word in file.name for word in only):
            continue
        for backend in catalog.load(catalog.Source(saved.scenario)).backends:
            hunt = Hunt(saved.scenario, backend, spec(saved, saved.bad[-1]))
            if backend == saved.backend or (not own_backend and fails(file, hunt)):
                found[hunt][file.stem] = saved
    return found


def fails(file: Path, hunt: Hunt) -> bool:
    words = ["replay", str(file), "--target", hunt.target, "--backend", hunt.backend]
    return subprocess.run([*AFTERCRASH, *words], capture_output=True, check=False).returncode == 1


def shows(seen: Signature, record: Counterexample) -> bool:
    """Whether it is the record's failure, after at least the kinds of fault that the record needs."""
    kinds = {each.kind for each in seen.fired()}
    same = (each for each in record.signatures() if each.key() == seen.key())
    return any({fault.kind for fault in each.fired()} <= kinds for each in same)


def search(
    hunt: Hunt, records: Mapping[str, Counterexample], options: list[str], env: dict[str, str]
) -> Iterator[Detection]:
    """A failure is saved as soon as it is seen, so the folder of counterexamples says when that was."""
    words = ["run", hunt.scenario, "--backend", hunt.backend, "--target", hunt.target, "-j", "1", *options]
    missing, read, seconds = dict(records), set[Path](), 0.0
    with tempfile.TemporaryDirectory() as folder:
        quiet = subprocess.DEVNULL
        run = subprocess.Popen(
            [*AFTERCRASH, *words, "--out", "out"], cwd=folder, env=env, stdout=quiet, stderr=quiet
        )
        running = True
        while missing and running:
            time.sleep(LOOK_EVERY)
            seconds, running = max(seconds, tree_cpu(run.pid)), run.poll() is None
            seen = _new_signatures(Path(folder, "out/counterexamples"), read)
            for name, record in list(missing.items()):
                if any(shows(each, record) for each in seen):
                    del missing[name]
                    yield Detection(name, hunt.backend, seconds)
        run.send_signal(signal.SIGTERM)
        run.wait()
    yield from (Detection(name, hunt.backend, None) for name in missing)


def _new_signatures(folder: Path, read: set[Path]) -> list[Signature]:
    signatures = []
    for file in set(folder.glob("*.json")) - read:
        # A draft may be gone again by now.
        with suppress(HarnessError):
            signatures += counterexample.read(file).signatures()
            read.add(file)
    return signatures


def mutants(only: list[str], options: list[str], env: dict[str, str]) -> Iterator[Detection]:
    """One worker keeps one core busy, so a mutant's seconds stand for its CPU."""
    for source in catalog.bundled():
        if only and not any(word in source.name for word in only):
            continue
        with tempfile.TemporaryDirectory() as folder:
            command = [*AFTERCRASH, "mutants", source.name, "-j", "1", *options]
            subprocess.run([*command, "--out", "out"], cwd=folder, env=env, capture_output=True, check=False)
            for each in json.loads(Path(folder, "out/report.json").read_text())["mutants"]:
                seconds = each["seconds"] if each["outcome"] == "caught" else None
                yield Detection(f"{source.name}: {each['name']}", each["backend"], seconds)


def summary(detections: list[Detection]) -> Iterator[str]:
    for backend in dict.fromkeys(each.backend for each in detections):
        own = [each for each in detections if each.backend == backend]
        found = [each.seconds for each in own if each.seconds is not None]
        middle = f", in a median of {median(found):.1f} s of CPU" if found else ""
        yield f"{backend}: {len(found)} of {len(own)} found{middle}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "only", nargs="*", metavar="TEXT", help="only the records or scenarios whose name holds this"
    )
    parser.add_argument(
        "--mutants", action="store_true", help="look for the mutants, and not for the records"
    )
    parser.add_argument("--own-backend", action="store_true", help="try a record only where it was recorded")
    parser.add_argument("--checkout", type=Path, default=ROOT, help="the aftercrash to measure")
    parser.add_argument("--profile", default="quick")
    parser.add_argument("--seed", default="1")
    given = parser.parse_args()
    options, detections = ["--profile", given.profile, "--seed", given.seed], []
    with tempfile.TemporaryDirectory() as folder:
        env = without_records(given.checkout, Path(folder))
        if given.mutants:
            results = mutants(given.only, options, env)
        else:
            planned = hunts(given.only, given.own_backend).items()
            results = (each for hunt, records in planned for each in search(hunt, records, options, env))
        for each in results:
            took = "missed" if each.seconds is None else f"{each.seconds:.1f} s"
            print(f"{took:>8}  {each.backend:10}  {each.name}", flush=True)
            detections.append(each)
    print(*summary(detections), sep="\n")


if __name__ == "__main__":
    main()
