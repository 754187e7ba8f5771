"""`aftercrash run`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from aftercrash.execute.job import Job
from aftercrash.project import catalog
from aftercrash.project.settings import Settings
from aftercrash.report import lines, text
from aftercrash.report.files import save_report, save_trace
from aftercrash.report.terminal import draw, status
from aftercrash.run import jobs
from aftercrash.run.engine import Run, progress
from aftercrash.run.schema import Finding, Report
from aftercrash.run.workers import Pool
from aftercrash.traces.counterexample import Counterexample
from aftercrash.traces.failure import Sighting

DEFAULT_OUT = Path("out")


def run(
    selection: jobs.Selection, settings: Settings, workers: int, fail_fast: bool, out: Path | None
) -> Report:
    """Run and draw the jobs. Without `out`, files are written only if there is a new finding."""
    known = {source: jobs.known(source, settings) for source in {job.source for job in selection.jobs}}
    runs = [Run(job, known[job.source]) for job in selection.jobs]
    refused = [Run(job, {}) for job, _ in selection.refused]
    report = Report(
        results=[each.result for each in (*runs, *refused)], not_qualified=selection.not_qualified
    )
    for each, (_, reason) in zip(refused, selection.refused, strict=True):
        each.result.shortfalls.append(reason)
    findings = Findings(runs, out, settings)
    try:
        with Pool(workers, tell=findings.draft) as pool, status(_status(runs)) as update:
            for moved in progress(runs, pool, fail_fast):
                findings.take(moved)
                update(_status(runs))
    except KeyboardInterrupt:
        for each in runs:
            if not each.finished:
                each.finish("the run was interrupted")
                findings.take(each, interrupted=True)
    report.decide()
    if out or any(each.file for result in report.results for each in result.findings):
        save_report(out or DEFAULT_OUT, report)
    draw(lines.summary_lines(report))
    return report


def replay_command(job: Job, file: Path, settings: Settings) -> list[str]:
    command = ["aftercrash", "replay", str(file)]
    if job.source.file and job.source not in catalog.own(settings):
        command += ["--scenario", job.source.file]
    return command + (["--target", job.installed.spec] if job.installed.spec else [])


class Findings:
    """Saves and draws what the runs find."""

    def __init__(self, runs: Sequence[Run], out: Path | None, settings: Settings) -> None:
        self._runs = runs
        self.out, self.folder, self.settings = out, out or DEFAULT_OUT, settings
        self._drafts: dict[Run, dict[object, str]] = defaultdict(dict)
        self._drawn: set[tuple[str, str]] = set()

    def take(self, run: Run, interrupted: bool = False) -> None:
        for finding in run.result.findings:
            if self.out or not finding.known:
                finding.file = save_trace(self.folder, finding.counterexample, finding.recorded_as)
        if not run.finished:
            return
        for finding in run.result.findings:
            self._draw(run, finding)
        for file in sorted({*self._drafts[run].values()} - {each.file for each in run.result.findings}):
            if interrupted:
                draw([f"a failure that is not yet reduced or confirmed: {self.folder / file}"])
            else:
                (self.folder / file).unlink(missing_ok=True)

    def draft(self, job: Job, sighting: Sighting) -> None:
        """Save each new failure as soon as it is seen, so that even SIGKILL loses none."""
        run = next(run for run in self._runs if run.job is job)
        if (key := sighting.failure.key()) not in self._drafts[run] and key not in run.known_keys:
            trace = Counterexample.of(sighting, job.source.name, job.backend, job.installed.version)
            self._drafts[run][key] = save_trace(self.folder, trace)

    def _draw(self, run: Run, finding: Finding) -> None:
        file = self.folder / finding.file
        if not finding.file:
            folders = catalog.counterexample_folders(run.job.source, self.settings)
            file = next(
                each for folder in folders if (each := folder / f"{finding.recorded_as}.json").exists()
            )
            with suppress(ValueError):
                file = file.relative_to(Path.cwd())
        command = replay_command(run.job, file, self.settings)
        command += ["--backend", run.job.backend] * (not finding.file)
        # One defect often breaks a property in several ways, and on each backend. One timeline tells it.
        subject = (run.job.source.name, finding.recorded_as or finding.property)
        draw([*text.finding_lines(run.result, finding, command, brief=subject in self._drawn), ""])
        self._drawn.add(subject)


def _status(runs: Sequence[Run]) -> str:
    active = [each for each in runs if not each.finished and (each.running or each.units)] or runs[:1]
    parts = (
        f"{each.job.source.name} · {each.job.backend}: "
        + (
            f"{each.units_done} of {each.units} units, {len(each.tally.crash_states):,} crash states"
            if each.units
            else "starting"
        )
        for each in active
    )
    return f"[{sum(each.finished for each in runs)}/{len(runs)}] {' | '.join(parts)}"
