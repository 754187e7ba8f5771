"""`aftercrash shrink`."""

from __future__ import annotations

import math
import signal
import time
from pathlib import Path

from aftercrash.commands.replay import job_for
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.execute.bench import Bench
from aftercrash.execute.play import replay
from aftercrash.findings.confirm import repeated
from aftercrash.findings.finding import Finding
from aftercrash.findings.reducer import Reducer
from aftercrash.oracle.space import vet_trace
from aftercrash.project.settings import Settings
from aftercrash.report import text
from aftercrash.report.files import Output
from aftercrash.report.terminal import draw, status
from aftercrash.run.results import blank_result
from aftercrash.run.workers import Task, Worker
from aftercrash.traces import counterexample
from aftercrash.traces.counterexample import Counterexample


def shrink(
    file: Path,
    settings: Settings,
    scenario: str | None,
    spec: str | None,
    backend: str | None,
    dsn: str | None,
    budget: float | None,
    out: Output,
) -> int:
    saved = counterexample.read(file)
    job = job_for(saved, settings, scenario, spec, backend, dsn)
    if reason := job.unsupported():
        raise Unavailable(reason)
    with Worker() as worker, status("reducing"):
        finding: Finding = worker.do(Task(job, _reduce, (saved, math.inf if budget is None else budget)))
    new = {name: getattr(finding.counterexample, name) for name in ("backend", "failure", "setup", "steps")}
    new["bad"] = saved.bad or finding.counterexample.bad
    same = saved.is_about(finding.signature())
    shrunk = saved.model_copy(update=new) if same else finding.counterexample
    result, finding.file = blank_result(job), out.save_trace(shrunk, f"{file.stem}-shrunk")
    draw(text.finding_lines(result, finding, out.command_for(result, finding)))
    if not finding.minimal:
        steady = finding.reproduced[0] == finding.reproduced[1]
        why = "the reduction was cut off" if steady else "the trace does not fail each time"
        draw([f"INCONCLUSIVE  {why}; this is its best form so far, and may not be minimal"])
    return 0 if finding.minimal and finding.reproduced[0] else 3


def _reduce(bench: Bench, saved: Counterexample, budget: float) -> Finding:
    vet_trace(bench.model, saved.trace())
    if not (sighting := replay(bench, saved.trace()).sighting):
        hint = f"; it is recorded for release {saved.bad[-1]}" if set(saved.bad) - {"0"} else ""
        raise HarnessError(f"the trace does not fail on this target, so there is nothing to shrink{hint}")
    bench.deadline, usual = time.time() + budget, signal.getsignal(signal.SIGINT)

    def cut_off(*_: object) -> None:
        bench.deadline = 0
        signal.signal(signal.SIGINT, usual)

    # The first Ctrl-C ends the reduction and keeps its best.
    signal.signal(signal.SIGINT, cut_off)
    reducer = Reducer(bench)
    try:
        forms = reducer.forms(sighting)
    finally:
        signal.signal(signal.SIGINT, usual)
    return repeated(bench, forms, sighting.length(), not reducer.cut_short)
