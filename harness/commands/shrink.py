"""`aftercrash shrink`."""

from __future__ import annotations

import math
import signal
import time
from pathlib import Path

from aftercrash import counterexample
from aftercrash.commands.replay import job_for
from aftercrash.commands.run import DEFAULT_OUT, replay_command
from aftercrash.confirm import REPEATS, repeated, smallest
from aftercrash.contrast import sighting_of
from aftercrash.counterexample import Counterexample
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.jobs import unsupported
from aftercrash.lanes import Lane, Task
from aftercrash.replay import replay
from aftercrash.report import text
from aftercrash.report.files import save_trace
from aftercrash.report.schema import Finding
from aftercrash.report.summary import blank_result
from aftercrash.report.terminal import draw, status
from aftercrash.rig import Rig
from aftercrash.search.space import vet_trace
from aftercrash.settings import Settings


def shrink(
    file: Path,
    settings: Settings,
    scenario: str | None,
    spec: str | None,
    backend: str | None,
    dsn: str | None,
    budget: float | None,
    out: Path | None,
) -> int:
    saved, out = counterexample.read(file), out or DEFAULT_OUT
    job = job_for(saved, settings, scenario, spec, backend, dsn)
    if reason := unsupported(job):
        raise Unavailable(reason)
    with Lane() as lane, status("reducing"):
        finding: Finding = lane.do(Task(job, _reduce, (saved, math.inf if budget is None else budget)))
    new = {name: getattr(finding.counterexample, name) for name in ("backend", "failure", "setup", "steps")}
    new["bad"] = saved.bad or finding.counterexample.bad
    same = saved.is_about(sighting_of(finding).failure)
    shrunk = saved.model_copy(update=new) if same else finding.counterexample
    written = out / save_trace(out, shrunk, f"{file.stem}-shrunk")
    draw(text.finding_lines(blank_result(job), finding, replay_command(job, written, settings)))
    if not finding.minimal:
        draw(["INCONCLUSIVE  the reduction was cut off; this is its best so far, and may not be minimal"])
    return 0 if finding.minimal and finding.reproduced[0] else 3


def _reduce(rig: Rig, saved: Counterexample, budget: float) -> Finding:
    vet_trace(rig.model, saved.trace())
    if not (sighting := replay(rig, saved.trace()).sighting):
        hint = f"; it is recorded for release {saved.bad[-1]}" if set(saved.bad) - {"0"} else ""
        raise HarnessError(f"the trace does not fail on this target, so there is nothing to shrink{hint}")
    rig.deadline, usual = time.time() + budget, signal.getsignal(signal.SIGINT)

    def cut_off(*_: object) -> None:
        rig.deadline = 0
        signal.signal(signal.SIGINT, usual)

    # The first Ctrl-C ends the reduction and keeps its best.
    signal.signal(signal.SIGINT, cut_off)
    try:
        best, minimal = smallest(rig, sighting)
    finally:
        signal.signal(signal.SIGINT, usual)
    return repeated(rig, best, REPEATS, sighting.length(), minimal)
