"""Scenarios and counterexamples as pytest tests."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from aftercrash import targets
from aftercrash.commands.replay import job_for, replayed
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.execute.job import Job
from aftercrash.project import catalog, settings
from aftercrash.project.settings import Settings
from aftercrash.report import lines, text
from aftercrash.run import jobs, options
from aftercrash.run.engine import Run, progress
from aftercrash.run.schema import Report, Result
from aftercrash.run.workers import Pool, say
from aftercrash.traces import counterexample
from aftercrash.traces.counterexample import Counterexample

if TYPE_CHECKING:
    from aftercrash.pytest_support.session import Session


class Test(pytest.Item):
    def __init__(self, *, shared: Session, project: Settings, **node: Any) -> None:
        super().__init__(**node)
        self.shared, self.project = shared, project
        self.part = Report()
        self.known: list[str] = []
        """What is shown of a test that passed with a known finding."""
        self.add_marker("aftercrash")

    def check(self) -> None:
        raise NotImplementedError

    def runtest(self) -> None:
        try:
            self.check()
        except (HarnessError, Unavailable) as error:
            word = "error" if isinstance(error, HarnessError) else "inconclusive"
            raise _failed([f"{word}: {error}"]) from None
        if self.known and self.shared.option("strict"):
            raise _failed(self.known)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class ScenarioTest(Test):
    def __init__(self, *, source: catalog.Source, backend: str, shard: str, **test: Any) -> None:
        super().__init__(**test)
        self.source, self.backend, self.shard = source, backend, shard

    def check(self) -> None:
        option, project = self.shared.option, self.project
        search = options.search(
            project, option("profile"), None, option("faults"), option("seed"), None, self.shard
        )
        dsn = self.shared.dsn()
        installed = targets.install(catalog.load(self.source).adapter.target, option("target"), say)
        job = Job(self.source, self.backend, installed, search, dsn)
        run = Run(job, jobs.records(self.source, project), jobs.pinned_release(job))
        result = run.result
        if reason := job.unsupported():
            if not option("backend"):
                self.part.not_qualified[f"{result.scenario} on {result.backend}"] = reason
                pytest.skip(f"not qualified: {reason}")
            result.shortfalls.append(reason)
        else:
            with Pool(self.shared.workers()) as pool:
                list(progress([run], pool))
            result = run.result
        self.part.results.append(result)
        shown = []
        for finding in result.findings:
            if not finding.known:
                self.shared.planned.save_finding(result, finding)
            shown += [
                *lines.finding_lines(result, finding, self.shared.planned.command_for(result, finding)),
                "",
            ]
        # A shard with no unit is no failure: coverage is judged once the shards are merged.
        idle = result.shard != (1, 1) and not (run.units or result.errors or result.shortfalls)
        if result.verdict not in ("pass", "known") and not idle:
            raise _failed([*shown, *text.result_lines(result)])
        self.known = shown


class CounterexampleTest(Test):
    def __init__(self, *, file: Path, scenario: str | None, **test: Any) -> None:
        super().__init__(**test)
        self.file, self.scenario = file, scenario

    def check(self) -> None:
        saved, spec = counterexample.read(self.file), self.shared.option("target")
        job = job_for(saved, self.project, self.scenario, spec, None, self.shared.dsn())
        result, _ = replayed(self.shared.worker(), job, saved)
        if problem := complaint(saved, result, pinned=not spec):
            shown = [line for each in result.findings for line in ("", *lines.finding_lines(result, each))]
            raise _failed([f"{self.file.name} {problem}", *shown])
        if result.findings:
            self.known = [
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
    return (
        ""
        if saved.is_own_failure(result.findings[0].signature())
        else "is open, and now fails in another way"
    )


class Named(pytest.Collector):
    """The tests that `--aftercrash` asks for."""

    def __init__(self, *, shared: Session, **node: Any) -> None:
        super().__init__(**node)
        self.shared = shared

    def collect(self) -> list[pytest.Item]:
        with _collecting():
            project = settings.load()
            sources = catalog.select(self.config.getoption("aftercrash"), project)
            folders = [folder for each in sources for folder in catalog.counterexample_folders(each, project)]
            return [
                *_scenario_tests(self, self.shared, project, sources),
                *_counterexample_tests(self, self.shared, project, dict.fromkeys(folders), sources),
            ]


def declared(module: pytest.Collector, shared: Session, scenarios: bool) -> list[pytest.Item]:
    """The tests that an imported `test_scenario`, or else `test_counterexample`, stands for."""
    with _collecting():
        project = settings.load(module.path.parent)
        if scenarios:
            return [*_scenario_tests(module, shared, project, catalog.select([], project))]
        return [
            *_counterexample_tests(module, shared, project, [project.root / project.counterexamples], None)
        ]


def _scenario_tests(
    parent: pytest.Collector, shared: Session, project: Settings, sources: Sequence[catalog.Source]
) -> Iterator[pytest.Item]:
    asked, count = shared.option("backend"), shared.option("shards")
    if count < 1 or (shared.option("jobs") or 1) < 1:
        raise HarnessError("--aftercrash-shards and --aftercrash-jobs must be at least 1")
    pairs = [(source, backend) for source in sources for backend in catalog.load(source).backends]
    if missing := set(asked or ()) - {backend for _, backend in pairs}:
        raise HarnessError(f"none of the scenarios runs on {' or '.join(sorted(missing))}")
    for source, backend in pairs:
        for index in range(1, count + 1) if backend in (asked or [backend]) else ():
            name = f"test_scenario[{source.name}-{backend}{f'-{index}of{count}' * (count > 1)}]"
            parts = {"source": source, "backend": backend, "shard": f"{index}/{count}"}
            yield ScenarioTest.from_parent(parent, name=name, shared=shared, project=project, **parts)


def _counterexample_tests(
    parent: pytest.Collector,
    shared: Session,
    project: Settings,
    folders: Iterable[Path],
    sources: Sequence[catalog.Source] | None,
) -> Iterator[pytest.Item]:
    files = {source.name: source.file for source in sources or ()}
    for file in (file for folder in folders for file in sorted(folder.glob("*.json"))):
        scenario = None
        # A file that can't be read is a test too, which fails with the reason.
        with suppress(HarnessError):
            saved = counterexample.read(file)
            if saved.backend not in (shared.option("backend") or [saved.backend]):
                continue
            if sources and saved.scenario not in files:
                continue
            scenario = files.get(saved.scenario) or None
        name, parts = f"test_counterexample[{file.stem}]", {"file": file, "scenario": scenario}
        yield CounterexampleTest.from_parent(parent, name=name, shared=shared, project=project, **parts)


@contextmanager
def _collecting() -> Iterator[None]:
    try:
        yield
    except HarnessError as error:
        raise pytest.Collector.CollectError(text.printable(f"error: {error}")) from None


def _failed(shown: Iterable[str]) -> BaseException:
    return pytest.fail.Exception(text.printable("\n".join(shown)), pytrace=False)
