"""`aftercrash mutants`: plants each declared fault in a copy of the target, and searches for it."""

from __future__ import annotations

import time
from dataclasses import replace

from aftercrash import jobs, targets
from aftercrash.engine import Run, progress
from aftercrash.lanes import Pool
from aftercrash.report import text
from aftercrash.report.terminal import draw
from aftercrash.sandbox.guarded import Guarded
from aftercrash.settings import Settings


def mutants(selection: jobs.Selection, settings: Settings, lanes: int, only: list[str]) -> int:
    missed = 0
    for source in dict.fromkeys(job.source for job in selection.jobs):
        candidates = [job for job in selection.jobs if job.source == source]
        for mutant in candidates[0].scenario.mutants:
            fitting = [job for job in candidates if not mutant.backends or job.backend in mutant.backends]
            if not fitting or (only and not any(word in mutant.name for word in only)):
                continue
            guarded, started = Guarded(), time.time()
            try:
                job = replace(
                    fitting[0], installed=targets.mutated(fitting[0].installed, mutant, guarded.folder)
                )
                if mutant.faults:
                    job = replace(job, search=replace(job.search, faults=tuple(mutant.faults)))
                run = Run(job, jobs.known(source, settings))
                with Pool(lanes) as pool:
                    list(progress([run], pool, fail_fast=True))
            finally:
                guarded.close()
            caught = run.result.verdict == "violation"
            missed += not caught
            draw([f"{'caught' if caught else 'MISSED'} in {time.time() - started:.1f} s: {mutant.name}"])
            draw(
                text.finding_lines(run.result, run.result.findings[0], ())
                if caught
                else text.result_lines(run.result)
            )
    return 1 if missed else 0
