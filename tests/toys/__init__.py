"""Small real targets for the engine's own tests, and ways to run them."""

import subprocess
import sys
from pathlib import Path

from aftercrash import targets
from aftercrash.execute.job import Job, Search
from aftercrash.execute.play import play
from aftercrash.project import catalog
from aftercrash.run.engine import Run, progress
from aftercrash.run.workers import Pool, Worker
from aftercrash.traces.trace import Step, Trace

TOKENS, DESK = Path(__file__).with_name("tokens.py"), Path(__file__).with_name("desk.py")
COMMAND = [sys.executable, "-m", "aftercrash"]


def job(flaw, faults="crash", **search):
    """`flaw` is one of the token store's, or the whole name of a desk's or a ledger's scenario."""
    toy, dot, _ = flaw.partition(".")
    source = catalog.Source(f"toy.{flaw}", str(TOKENS))
    if dot:
        source = catalog.Source(flaw, str(TOKENS.with_stem(toy)))
    backend = catalog.load(source).backends[0]
    return Job(
        source, backend, targets.install(None, None, print), Search(faults=tuple(faults.split()), **search)
    )


def search(flaw, faults="crash", known=None, workers=1, fail_fast=False, **options):
    records = {name: each.model_copy(update={"status": "open"}) for name, each in (known or {}).items()}
    run = Run(job(flaw, faults, **options), records)
    with Pool(workers) as pool:
        list(progress([run], pool, fail_fast))
    return run.result


def played(flaw, *steps, **options):
    """Run one trace for real."""
    trace = Trace((), tuple(each if isinstance(each, Step) else Step(each) for each in steps))
    with Worker() as worker:
        return play(worker.bench_for(job(flaw)), trace, **options)


def project(folder):
    """Make a folder into a project whose scenarios are the toys."""
    (folder / "pyproject.toml").write_text(f'[tool.aftercrash]\nscenarios = ["{TOKENS}", "{DESK}"]\n')
    return folder


def aftercrash(*words, cwd):
    return subprocess.run([*COMMAND, *map(str, words)], cwd=cwd, capture_output=True, text=True, check=False)
