"""Runs jobs: plans each, spreads its units over the workers, confirms what they saw, and gives the verdict."""

from __future__ import annotations

import math
import time
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from aftercrash.errors import HarnessError, Unavailable
from aftercrash.execute.bench import Bench
from aftercrash.execute.job import Job
from aftercrash.execute.tally import Tally, digest, order
from aftercrash.findings.confirm import confirm
from aftercrash.run.schema import Finding
from aftercrash.run.summary import blank_result, fill
from aftercrash.run.workers import Pool, Task, same_bench
from aftercrash.sandbox.files import seccomp
from aftercrash.search.plan import Unit, plan
from aftercrash.search.sweep import Sweep
from aftercrash.search.walks import walk
from aftercrash.traces.counterexample import Counterexample
from aftercrash.traces.failure import Sighting

MOST_FINDINGS = 30
STALLED = "the search stopped at a failure that hung, or waited out a time-out"
TOO_MANY = f"further failures were seen, past the limit of {MOST_FINDINGS} findings"


def prepare(bench: Bench) -> list[Unit]:
    if "power-loss" in bench.job.faults and bench.sandbox.server and not bench.sandbox.server.own:
        raise Unavailable("power-loss kills the PostgreSQL server, so it needs one that aftercrash started")
    return plan(bench.job)


def perform(bench: Bench, unit: Unit, excused: Collection[object] = ()) -> Tally:
    bench.excused = excused
    bench.tally.witnessed.update(unit.witnessed)
    Sweep(bench, unit).run() if unit.cases else walk(bench, unit)
    return bench.tally


class Run:
    """One job's way from its plan to its result."""

    def __init__(self, job: Job, known: Mapping[str, Counterexample]) -> None:
        # On a release that is recorded as good, the same failure is a regression.
        self.known = {name: each for name, each in known.items() if job.installed.version not in each.good}
        self.known_keys = {key for file in self.known.values() for key in file.failure_keys()}
        self.job = job
        self.result, self.tally = blank_result(job), Tally()
        self.units = self.units_done = self.running = 0
        self.finished = False
        self.tasks = deque([Task(job, prepare)])
        self._started: float | None = None
        self._confirmed: set[Any] = set()

    def next_task(self) -> Task:
        task = self.tasks.popleft()
        self.running += 1
        if task.function is not perform:
            return task
        self._started = self._started or time.time()
        budget = self.job.search.budget
        return task._replace(deadline=math.inf if budget is None else self._started + budget)

    def take(self, task: Task, outcome: Any, eager: bool) -> None:
        """Take in a task's outcome. With `eager`, a new sighting is confirmed before the search goes on."""
        self.running -= 1
        if isinstance(outcome, HarnessError | Unavailable):
            notes = self.result.errors if isinstance(outcome, HarnessError) else self.result.shortfalls
            notes += [str(outcome)] * (not notes)
            if task.function is perform:
                self._abandon([task])
            self.stop_searching()
        elif task.function is prepare:
            index, shards = self.job.search.shard
            self.result.plan = digest(self.job.faults, outcome).hex() if shards > 1 else ""
            self.units = len(units := outcome[index - 1 :: shards])
            self.tasks += [Task(self.job, perform, (unit, self.known_keys)) for unit in units]
        elif task.function is perform:
            self.units_done += 1
            self.tally.add(outcome)
            self.result.search_seconds = round(time.time() - (self._started or 0), 3)
            if outcome.counts["hangs"] and STALLED not in self.result.shortfalls:
                self.result.shortfalls.append(STALLED)
            if outcome.counts["units cut short"] or outcome.counts["hangs"]:
                self.stop_searching()
        else:
            for finding, shortcut in outcome:
                self._add(finding, shortcut)
        if eager or not (self.tasks or self.running):
            self.tasks.extendleft(reversed(list(self._confirmations())))
        if sum(not finding.known for finding in self.result.findings) >= MOST_FINDINGS and self.tasks:
            self.result.shortfalls.append(TOO_MANY)
            self.stop_searching()
            self.tasks.clear()
        if not (self.tasks or self.running):
            self.finish()

    def stop_searching(self) -> None:
        self._abandon(task for task in self.tasks if task.function is perform)
        self.tasks = deque(task for task in self.tasks if task.function is confirm)

    def finish(self, cut: str = "") -> None:
        """Give the verdict. `cut` says why the work was left, if it was."""
        self.finished, result = True, self.result
        if cut:
            self.stop_searching()
            self.tally.undone |= {(start.name, 1) for start in self.job.scenario.starts}
            result.shortfalls.append(cut)
        fill(result, self.job, self.tally)
        result.findings.sort(
            key=lambda each: (each.known, each.steps, each.property, each.counterexample.text())
        )
        whole = result.traces and result.shard == (1, 1) and not (result.budget_cut or result.shortfalls)
        stored = all(each.failure.wrong[0].startswith("stored") for each in self.tally.sightings)
        if whole and stored and not self.tally.counts["readbacks that changed"]:
            result.findings = []
            result.errors.append(
                "the readback never changed: either the driver stores nothing, or the reader does not read "
                "the store afresh, or Model.view shows none of the state"
            )
        if (
            self.tally.counts["changes read from the memo"]
            and not self.tally.counts["changes read from the store"]
        ):
            result.errors.append(
                "the reader shows the driver's memo, and not the store; read the store itself"
            )
        if self.tally.counts["kills that missed"] and not result.images_checked:
            result.shortfalls.append("no image was checked, as no sampled kill reached its point")
        if (reason := seccomp.missing()) and set(self.job.faults) - {"lost-response", "lease-expiry"}:
            result.shortfalls.append(f"no point in a file was covered, as {reason}")
        result.decide()

    def _abandon(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            self.tally.counts["units cut short"] += 1
            self.tally.undone |= {
                (case.start.name, case.depth) for case in task.args[0].cases if case.exhaustive
            }

    def _confirmations(self) -> Iterator[Task]:
        """A task for each failure that is not confirmed yet. Each property gets its turn before any repeats."""
        groups: dict[str, dict[Any, list[Sighting]]] = defaultdict(lambda: defaultdict(list))
        for sighting in sorted(self.tally.sightings, key=order):
            if sighting.kind() not in self._confirmed:
                self._confirmed.add(sighting.kind())
                groups[sighting.failure.property][sighting.failure.key()].append(sighting)
        for row in zip_longest(*(group.values() for group in groups.values())):
            yield from (Task(self.job, confirm, (sightings, self.known)) for sightings in row if sightings)

    def _add(self, finding: Finding, shortcut: bool) -> None:
        result = self.result
        twin = next(
            (each for each in result.findings if finding.known and each.recorded_as == finding.recorded_as),
            None,
        )
        if twin and (twin.steps, twin.counterexample.text()) <= (
            finding.steps,
            finding.counterexample.text(),
        ):
            return
        result.findings = [*(each for each in result.findings if each is not twin), finding]
        if not finding.reproduced[0] and shortcut:
            result.errors.append(
                f"{finding.property!r} failed on an image or a snapshot, and not from an empty store "
                f"(got {finding.got}). "
                "If the target keeps state in memory, declare Adapter(keeps='anything')"
            )
        elif not finding.reproduced[0]:
            result.shortfalls.append(f"{finding.property!r} failed once, and did not fail again")


def progress(runs: Sequence[Run], pool: Pool, fail_fast: bool = False) -> Iterator[Run]:
    """Work through the runs, and yield each whenever it has moved on."""
    while True:
        for worker in pool.idle():
            if ready := [run for run in runs if run.tasks]:
                # A worker stays with its job if it can, since a change of job starts a new target.
                run = min(
                    ready, key=lambda run: (not same_bench(pool.jobs[worker], run.job), run.running > 0)
                )
                pool.submit(worker, run.next_task())
        if not pool.busy():
            return
        task, outcome = pool.collect()
        run = next(run for run in runs if run.job is task.job)
        run.take(task, outcome, eager=fail_fast)
        if fail_fast and any(not each.known and each.reproduced[0] for each in run.result.findings):
            for other in runs:
                if not other.finished:
                    other.finish("stopped at the first violation")
                    yield other
            if run.result.shortfalls[-1:] != ["stopped at the first violation"]:
                yield run
            return
        yield run
