"""`aftercrash run`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from aftercrash import catalog, jobs
from aftercrash.counterexample import Counterexample
from aftercrash.engine import Run, progress
from aftercrash.job import Job
from aftercrash.lanes import Pool
from aftercrash.report import text
from aftercrash.report.files import save_report, save_trace
from aftercrash.report.schema import Report
from aftercrash.report.terminal import draw, status
from aftercrash.settings import Settings

DEFAULT_OUT = Path("out")


def run(
    selection: jobs.Selection, settings: Settings, lanes: int, fail_fast: bool, out: Path | None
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
    saved: dict[Run, set[str]] = {each: set() for each in runs}
    try:
        with Pool(lanes) as pool, status(_status(runs)) as update:
            for moved in progress(runs, pool, fail_fast):
                _save(moved, out, saved[moved])
                if moved.finished:
                    _draw_findings(moved, out, settings)
                update(_status(runs))
    except KeyboardInterrupt:
        for each in runs:
            if not each.finished:
                each.finish("the run was interrupted")
                _save(each, out, saved[each])
                _draw_findings(each, out, settings)
    report.decide()
    if out or any(saved.values()):
        save_report(out or DEFAULT_OUT, report)
    draw_summary(report)
    return report


def draw_summary(report: Report) -> None:
    for index, result in enumerate(report.results):
        draw(text.result_lines(result))
        if result.scenario not in [each.scenario for each in report.results[index + 1 :]]:
            draw([*text.limit_lines(result), ""])
    draw(f"not qualified: {what}: {why}" for what, why in report.not_qualified.items())
    draw([report.verdict.upper()])


def replay_command(job: Job, file: Path, settings: Settings) -> list[str]:
    command = ["aftercrash", "replay", str(file)]
    if job.source.file and job.source not in catalog.own(settings):
        command += ["--scenario", job.source.file]
    return command + (["--target", job.installed.spec] if job.installed.spec else [])


def _save(run: Run, out: Path | None, saved: set[str]) -> None:
    """Save each new failure as soon as it is seen, so that even SIGKILL loses none. Its reduction replaces it."""
    job, folder, kept = run.job, out or DEFAULT_OUT, set()
    for finding in run.result.findings:
        if out or not finding.known:
            finding.file = save_trace(folder, finding.counterexample, finding.recorded_as)
            kept.add(finding.file)
    saved |= kept
    for sighting in run.tally.sightings if not run.finished else ():
        suspects = [each for known in run.known.values() for each in (known.failure, *known.also) if each]
        key = sighting.failure.key()
        if repr(key) not in saved and key not in [
            (each.property, each.action, each.wrong) for each in suspects
        ]:
            trace = Counterexample.of(sighting, job.source.name, job.backend, job.installed.version)
            saved |= {repr(key), save_trace(folder, trace)}


def _draw_findings(run: Run, out: Path | None, settings: Settings) -> None:
    for finding in run.result.findings:
        file = (out or DEFAULT_OUT) / finding.file
        if finding.known and not out:
            files = (
                each / f"{finding.recorded_as}.json"
                for each in catalog.counterexample_folders(run.job.source, settings)
            )
            file = next(each for each in files if each.exists())
            with suppress(ValueError):
                file = file.relative_to(Path.cwd())
        draw([*text.finding_lines(run.result, finding, replay_command(run.job, file, settings)), ""])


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
