"""Finds the cases of `test_scenario` and `test_counterexample`, from a test file or from `--aftercrash`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from aftercrash.errors import HarnessError
from aftercrash.project import catalog, settings
from aftercrash.project.settings import Settings
from aftercrash.pytest_support.items import CounterexampleTest, ScenarioTest, Test
from aftercrash.pytest_support.session import Session, session_of
from aftercrash.report import text
from aftercrash.traces import counterexample


def tests_of(module: pytest.Collector, scenarios: bool) -> list[Test]:
    """The tests that `test_scenario`, or else `test_counterexample`, stands for in a module."""
    shared, named = session_of(module.config), module.config.getoption("aftercrash")
    with _collecting():
        project = settings.load(None if named else module.path.parent)
        if scenarios:
            return list(_scenario_tests(shared, project, catalog.select(named or [], project)))
        if not named:
            return list(
                _counterexample_tests(shared, project, [project.root / project.counterexamples], None)
            )
        sources = catalog.select(named, project)
        folders = [folder for each in sources for folder in catalog.counterexample_folders(each, project)]
        return list(_counterexample_tests(shared, project, dict.fromkeys(folders), sources))


def _scenario_tests(shared: Session, project: Settings, sources: Sequence[catalog.Source]) -> Iterator[Test]:
    asked, count = shared.option("backend"), shared.option("shards")
    if count < 1 or (shared.option("jobs") or 1) < 1:
        raise HarnessError("--aftercrash-shards and --aftercrash-jobs must be at least 1")
    pairs = [(source, backend) for source in sources for backend in catalog.load(source).backends]
    if missing := set(asked or ()) - {backend for _, backend in pairs}:
        raise HarnessError(f"none of the scenarios runs on {' or '.join(sorted(missing))}")
    for source, backend in pairs:
        if asked and backend not in asked:
            continue
        for index in range(1, count + 1):
            name = f"{source.name}-{backend}"
            if count > 1:
                name += f"-{index}of{count}"
            yield ScenarioTest(name, project, source, backend, f"{index}/{count}")


def _counterexample_tests(
    shared: Session, project: Settings, folders: Iterable[Path], sources: Sequence[catalog.Source] | None
) -> Iterator[Test]:
    files = {source.name: source.file for source in sources or ()}
    by_name: dict[str, Path] = {}
    for folder in folders:
        # The project's folder comes first, and its record replaces a bundled one.
        by_name |= {file.stem: file for file in sorted(folder.glob("*.json")) if file.stem not in by_name}
    for file in by_name.values():
        scenario = None
        # A file that can't be read is a test too, which fails with the reason.
        with suppress(HarnessError):
            saved = counterexample.read(file)
            if saved.backend not in (shared.option("backend") or [saved.backend]):
                continue
            if sources and saved.scenario not in files:
                continue
            scenario = files.get(saved.scenario) or None
        yield CounterexampleTest(file.stem, project, file, scenario)


@contextmanager
def _collecting() -> Iterator[None]:
    try:
        yield
    except HarnessError as error:
        raise pytest.Collector.CollectError(text.printable(f"error: {error}")) from None
