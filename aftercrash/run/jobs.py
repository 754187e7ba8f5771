"""Works out which jobs a command line asks for, and what is already known about them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from aftercrash import targets
from aftercrash.execute.job import Job, Search
from aftercrash.project import catalog
from aftercrash.project.settings import Settings
from aftercrash.run.results import blank_result
from aftercrash.run.schema import Report, Result
from aftercrash.run.workers import say
from aftercrash.traces import counterexample
from aftercrash.traces.counterexample import Counterexample


@dataclass
class Selection:
    jobs: list[Job] = field(default_factory=list)
    refused: list[tuple[Job, str]] = field(default_factory=list)
    """Jobs that were asked for by name and can't run, each with the reason."""
    not_qualified: dict[str, str] = field(default_factory=dict)

    def report(self, results: Sequence[Result] = ()) -> Report:
        """A report of some results, and of all that was not run."""
        refused = [blank_result(job).model_copy(update={"shortfalls": [why]}) for job, why in self.refused]
        return Report(results=[*results, *refused], not_qualified=self.not_qualified)


def select(
    words: Sequence[str],
    backends: Sequence[str],
    spec: str | None,
    search: Search,
    dsn: str | None,
    settings: Settings,
) -> Selection:
    selection = Selection()
    for source in catalog.select(words, settings):
        scenario = catalog.load(source)
        installed = targets.install(scenario.adapter.target, spec, say)
        for backend in dict.fromkeys(backends or scenario.backends):
            job = Job(source, backend, installed, search, dsn)
            if not (reason := job.unsupported()):
                selection.jobs.append(job)
            elif backends and (backend in scenario.backends or source.name in words or source.file):
                selection.refused.append((job, reason))
            else:
                selection.not_qualified[f"{source.name} on {backend}"] = reason
    return selection


def records(source: catalog.Source, settings: Settings) -> dict[str, Counterexample]:
    """A scenario's recorded counterexamples, by name. A project's own replaces a bundled one of that name."""
    files = counterexample.recorded(reversed(catalog.counterexample_folders(source, settings)))
    by_name = {file.stem: each for file, each in files.items() if each.scenario == source.name}
    return dict(sorted(by_name.items()))


def pinned_release(job: Job) -> Callable[[], targets.Installed] | None:
    """Installs the release that a scenario's records are about, if it has one and the job runs another."""
    target = job.scenario.adapter.target
    if target and target.pin and job.installed.spec:
        return lambda: targets.install(target, None, say)
    return None
