"""Works out which jobs a command line asks for, and what is already known about them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from packaging.version import Version

from aftercrash import targets
from aftercrash.api.scenario import Subject
from aftercrash.execute.job import Job, Search
from aftercrash.project import catalog
from aftercrash.project.settings import Settings
from aftercrash.run.workers import say
from aftercrash.traces import counterexample
from aftercrash.traces.counterexample import Counterexample


@dataclass
class Selection:
    jobs: list[Job] = field(default_factory=list)
    refused: list[tuple[Job, str]] = field(default_factory=list)
    """Jobs that were asked for by name and can't run, each with the reason."""
    not_qualified: dict[str, str] = field(default_factory=dict)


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
            if not (reason := unsupported(job)):
                selection.jobs.append(job)
            elif backends and (backend in scenario.backends or source.name in words or source.file):
                selection.refused.append((job, reason))
            else:
                selection.not_qualified[f"{source.name} on {backend}"] = reason
    return selection


def unsupported(job: Job) -> str | None:
    if job.backend not in job.scenario.backends:
        return f"{job.source.name} runs on {', '.join(job.scenario.backends)} only"
    return job.scenario.unsupported(Subject(Version(job.installed.version), job.backend))


def known(source: catalog.Source, settings: Settings) -> dict[str, Counterexample]:
    """A scenario's open counterexamples, by name."""
    files = counterexample.recorded(catalog.counterexample_folders(source, settings))
    return {
        file.stem: each
        for file, each in files.items()
        if (each.scenario, each.status) == (source.name, "open")
    }
