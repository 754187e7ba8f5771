"""`aftercrash replay`."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from aftercrash import targets
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.execute.bench import Bench
from aftercrash.execute.job import Job, Search
from aftercrash.execute.play import replay
from aftercrash.findings.finding import Line, describe, timeline
from aftercrash.oracle.space import vet_trace
from aftercrash.project import catalog
from aftercrash.project.settings import Settings
from aftercrash.report import text
from aftercrash.report.files import Output
from aftercrash.report.terminal import draw
from aftercrash.run.results import blank_result
from aftercrash.run.schema import Report, Result
from aftercrash.run.workers import Task, Worker, say
from aftercrash.traces import counterexample
from aftercrash.traces.counterexample import Counterexample


def job_for(
    saved: Counterexample,
    settings: Settings,
    scenario: str | None,
    spec: str | None,
    backend: str | None,
    dsn: str | None,
) -> Job:
    """The job that a saved trace runs in. With no `spec`, that is the scenario's pinned release."""
    sources = catalog.select([scenario], settings) if scenario else [catalog.named(saved.scenario, settings)]
    source = next((each for each in sources if each.name == saved.scenario), sources[0])
    installed = targets.install(catalog.load(source).adapter.target, spec, say)
    search = Search(faults=tuple(sorted(saved.trace().fault_kinds())))
    return Job(source, backend or saved.backend, installed, search, dsn)


def judge(bench: Bench, saved: Counterexample) -> tuple[Result, list[Line]]:
    """Replay a saved trace from an empty store. Any failure is a violation, whatever the file's status."""
    result, trace = blank_result(bench.job), saved.trace()
    vet_trace(bench.model, trace)
    outcome = replay(bench, trace)
    counts = bench.counts
    result.traces, result.steps, result.real_kills = 1, counts.steps, counts.real_kills
    result.faults_fired = {fault.kind: counts.times_fired(fault.kind) for fault in counts.fired}
    if outcome.sighting:
        result.findings.append(describe(bench.job, outcome.sighting, (1, 1)))
    elif outcome.missed is not None:
        result.shortfalls.append(outcome.why_missed(trace))
    result.decide()
    return result, timeline(outcome.events)


def replayed(worker: Worker, job: Job, saved: Counterexample) -> tuple[Result, list[Line]]:
    """Like `judge`, but a job that can't run gives a result too."""
    result = blank_result(job)
    try:
        if reason := job.unsupported():
            raise Unavailable(reason)
        outcome: tuple[Result, list[Line]] = worker.do(Task(job, judge, (saved,)))
    except (HarnessError, Unavailable) as error:
        (result.errors if isinstance(error, HarnessError) else result.shortfalls).append(str(error))
        result.decide()
        return result, []
    return outcome


def replay_files(
    files: Sequence[Path],
    settings: Settings,
    scenario: str | None,
    spec: str | None,
    backend: str | None,
    dsn: str | None,
    keep: bool,
    out: Output,
) -> Report:
    report, traces = Report(), [counterexample.read(file) for file in files]
    with Worker() as worker:
        for file, saved in zip(files, traces, strict=True):
            job = job_for(saved, settings, scenario, spec, backend, dsn)
            result, lines = replayed(worker, job, saved)
            report.results.append(result)
            for finding in result.findings:
                if out.asked:
                    out.save_finding(result, finding)
                draw(text.finding_lines(result, finding, ""))
            if not result.findings:
                draw([f"{result.verdict.upper()}  {text.subject(result)}", *text.timeline(lines)])
                draw(f"  {note}" for note in (*result.errors, *result.gaps()))
            if result.verdict == "pass":
                others = [each for each in saved.bad if each not in (job.installed.version, "0")]
                hint = f"; it is recorded for --target {job.installed.name}=={others[-1]}" if others else ""
                draw([f"{file} does not fail here{hint}"])
            if keep and worker.bench:
                try:
                    draw([f"the store is kept in {_keep(worker.bench, out, file.stem)}"])
                except OSError as error:
                    draw([f"could not keep the store: {error}"])
            draw([""])
    report.decide()
    out.save_report(report)
    return report


def _keep(bench: Bench, out: Output, name: str) -> Path:
    if out.asked:
        out.path.mkdir(parents=True, exist_ok=True)
    kept = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=out.path if out.asked else None))
    shutil.copytree(bench.sandbox.data, kept, symlinks=True, dirs_exist_ok=True)
    if database := bench.sandbox.database:
        rows = "".join(f"{table}\n{content}\n\n" for table, content in database.rows().tables)
        (kept / "postgresql.txt").write_text(rows, encoding="utf-8")
    return kept
