"""Scenarios and counterexamples as pytest tests."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from aftercrash import options, targets
from aftercrash.commands.replay import job_for, replayed
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.execute.job import Job
from aftercrash.project import catalog
from aftercrash.project.settings import Settings
from aftercrash.pytest_support.session import FOUND, Found, Session, session_of
from aftercrash.report import lines, text
from aftercrash.run import jobs
from aftercrash.run.engine import Run, progress
from aftercrash.run.schema import Result
from aftercrash.run.workers import Pool, say
from aftercrash.traces import counterexample
from aftercrash.traces.counterexample import Counterexample


@dataclass(frozen=True)
class Test:
    """The parameter of one test."""

    name: str
    project: Settings = field(repr=False)

    def check(self, shared: Session, found: Found) -> None:
        raise NotImplementedError

    def run(self, item: pytest.Item) -> None:
        shared = session_of(item.config)
        found = item.stash[FOUND] = Found()
        try:
            # A fixture may have moved elsewhere, and paths in options start where pytest did.
            with chdir(shared.folder):
                self.check(shared, found)
        except (HarnessError, Unavailable) as error:
            word = "error" if isinstance(error, HarnessError) else "inconclusive"
            raise _failed([f"{word}: {error}"]) from None
        if found.known and shared.option("strict"):
            raise _failed(found.known)


@dataclass(frozen=True)
class ScenarioTest(Test):
    source: catalog.Source
    backend: str
    shard: str

    def check(self, shared: Session, found: Found) -> None:
        option, project = shared.option, self.project
        search = options.search(
            project, option("profile"), None, option("faults"), option("seed"), None, self.shard
        )
        dsn = shared.dsn()
        installed = targets.install(catalog.load(self.source).adapter.target, option("target"), say)
        job = Job(self.source, self.backend, installed, search, dsn)
        run = Run(job, jobs.records(self.source, project), jobs.pinned_release(job))
        result = run.result
        if reason := job.unsupported():
            if not option("backend"):
                found.part.not_qualified[f"{result.scenario} on {result.backend}"] = reason
                pytest.skip(f"not qualified: {reason}")
            result.shortfalls.append(reason)
        else:
            with Pool(shared.workers()) as pool:
                list(progress([run], pool))
            result = run.result
        found.part.results.append(result)
        shown = []
        for finding in result.findings:
            if not finding.known:
                shared.planned.save_finding(result, finding)
            shown += [
                *lines.finding_lines(result, finding, shared.planned.command_for(result, finding)),
                "",
            ]
        # A shard with no unit is no failure: coverage is judged once the shards are merged.
        idle = result.shard != (1, 1) and not (run.units or result.errors or result.shortfalls)
        if result.verdict not in ("pass", "known") and not idle:
            raise _failed([*shown, *text.result_lines(result)])
        found.known = shown


@dataclass(frozen=True)
class CounterexampleTest(Test):
    file: Path
    scenario: str | None

    def check(self, shared: Session, found: Found) -> None:
        saved, spec = counterexample.read(self.file), shared.option("target")
        job = job_for(saved, self.project, self.scenario, spec, None, shared.dsn())
        result, _ = replayed(shared.worker(), job, saved)
        if problem := complaint(saved, result, pinned=not spec):
            shown = [line for each in result.findings for line in ("", *lines.finding_lines(result, each))]
            raise _failed([f"{self.file.name} {problem}", *shown])
        if result.findings:
            found.known = [
                f"KNOWN  {text.subject(result)}",
                f"{self.file.name}: {saved.summary or result.findings[0].property}",
                "",
            ]


def complaint(saved: Counterexample, result: Result, pinned: bool) -> str:
    """What is wrong with how a recorded trace ran, if anything. On another target an open one may pass."""
    if result.verdict in ("error", "inconclusive"):
        return f"was not judged: {'; '.join([*result.errors, *result.gaps()])}"
    if saved.status != "open":
        return f"is {saved.status}, so it must pass, and it fails" if result.findings else ""
    if not result.findings:
        return 'is open, and no longer fails; set its status to "fixed"' if pinned else ""
    if not saved.is_own_failure(result.findings[0].signature()):
        return "is open, and now fails in another way"
    return ""


def _failed(shown: Iterable[str]) -> BaseException:
    return pytest.fail.Exception(text.printable("\n".join(shown)), pytrace=False)
