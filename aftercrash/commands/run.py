"""`aftercrash run`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from aftercrash.execute.job import Job
from aftercrash.findings.finding import Finding
from aftercrash.project import catalog
from aftercrash.project.settings import Settings
from aftercrash.report import lines, text
from aftercrash.report.files import Output
from aftercrash.report.terminal import draw, status
from aftercrash.run import jobs
from aftercrash.run.engine import Run, progress
from aftercrash.run.schema import Report
from aftercrash.run.workers import Pool
from aftercrash.traces.counterexample import Counterexample
from aftercrash.traces.failure import Sighting


def run(selection: jobs.Selection, settings: Settings, workers: int, fail_fast: bool, out: Output) -> Report:
    """Run and draw the jobs."""
    recorded = {source: jobs.records(source, settings) for source in {job.source for job in selection.jobs}}
    runs = [Run(job, recorded[job.source], jobs.pinned_release(job)) for job in selection.jobs]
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
    report = selection.report([each.result for each in runs])
    report.decide()
    out.save_report(report)
    draw(lines.summary_lines(report))
    return report


class Findings:
    """Saves and draws what the runs find."""

    def __init__(self, runs: Sequence[Run], out: Output, settings: Settings) -> None:
        self._runs, self.out, self.settings = runs, out, settings
        self._drafts: dict[Run, dict[object, str]] = defaultdict(dict)
        self._drawn: dict[object, str] = {}
        """The backend on which each finding was first drawn."""

    def take(self, run: Run, interrupted: bool = False) -> None:
        if not run.finished:
            return
        failing = {each.name for each in run.result.records if each.outcome == "fails"}
        for finding in run.result.findings:
            # A record that has just failed is all that it takes to repeat its finding.
            if self.out.asked or not (finding.known and finding.recorded_as in failing):
                self.out.save_finding(run.result, finding)
            self._draw(run, finding)
        unsaved = any(not (each.known or each.file) for each in run.result.findings)
        for file in filter(None, self._drafts.pop(run, {}).values()):
            if interrupted or unsaved:
                draw([f"a failure as it was first seen, before any reduction: {self.out.path / file}"])
            else:
                self.out.remove_draft(file)

    def draft(self, job: Job, sighting: Sighting) -> None:
        """Save each new failure as soon as it is seen, so that even SIGKILL loses none."""
        run = next(run for run in self._runs if run.job is job)
        if (key := sighting.failure.key()) not in self._drafts[run] and key not in run.known_keys:
            trace = Counterexample.of(sighting, job.source.name, job.backend, job.installed.version)
            self._drafts[run][key] = self.out.save_draft(trace)

    def _draw(self, run: Run, finding: Finding) -> None:
        backend = run.job.backend
        subject = (run.job.source.name, finding.recorded_as or finding.counterexample.failure)
        brief = self._drawn.setdefault(subject, backend) != backend
        draw([*text.finding_lines(run.result, finding, self._command(run, finding), brief), ""])

    def _command(self, run: Run, finding: Finding) -> str:
        if finding.recorded_as and not finding.file:
            for folder in catalog.counterexample_folders(run.job.source, self.settings):
                if (record := folder / f"{finding.recorded_as}.json").exists():
                    return self.out.command(run.result, record, "--backend", run.job.backend)
        return self.out.command_for(run.result, finding)


def _status(runs: Sequence[Run]) -> str:
    active = [each for each in runs if not each.finished and (each.running or each.units)] or runs[:1]
    parts = (
        f"{each.job.source.name} · {each.job.backend}: "
        + (
            f"{each.units_done} of {each.units} units, {len(each.outcome.counts.crash_states):,} crash states"
            if each.units
            else "starting"
        )
        for each in active
    )
    return f"[{sum(each.finished for each in runs)}/{len(runs)}] {' | '.join(parts)}"
