"""Runs jobs: replays the records, spreads the search over the workers, and confirms what they saw."""

from __future__ import annotations

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

from aftercrash.errors import HarnessError, Unavailable
from aftercrash.execute.bench import Bench
from aftercrash.execute.counts import Counts
from aftercrash.execute.job import Job
from aftercrash.execute.judge import RaisedWithNoFault
from aftercrash.findings.confirm import Confirmed, confirm, confirm_as_new, explained_raise
from aftercrash.findings.probe import absent_from
from aftercrash.findings.records import Records, Replayed, replay_records
from aftercrash.run.results import Outcome, blank_result, result_of
from aftercrash.run.workers import Pool, Task, same_bench, say
from aftercrash.search.plan import Plan, Unit, plan
from aftercrash.search.sweep import Sweep
from aftercrash.targets import Installed
from aftercrash.traces.counterexample import Counterexample
from aftercrash.traces.digest import digest
from aftercrash.traces.failure import Key, Sighting
from aftercrash.traces.trace import POWER_LOSS

MOST_FINDINGS = 30
PLANNING_SHARE = 1 / 3
"""Of what is left of a budget."""
GRACE_SHARE, LEAST_GRACE = 0.2, 5
"""Past a budget, failures are still reduced for this share of it, and for at least this many seconds."""
STALLED = "the search stopped at a failure that hung, or waited out a time-out"
TOO_MANY = f"further failures were seen, past the limit of {MOST_FINDINGS} findings"
NO_TIME = "further failures were seen, and there was no time to reduce them"
FIRST_VIOLATION = "stopped at the first violation"


def prepare(bench: Bench) -> Plan:
    if POWER_LOSS in bench.job.faults and bench.sandbox.server and not bench.sandbox.server.own:
        raise Unavailable("power-loss kills the PostgreSQL server, so it needs one that aftercrash started")
    return plan(bench.job, time.time() + (bench.deadline - time.time()) * PLANNING_SHARE)


def perform(bench: Bench, unit: Unit, known: Collection[Key] = ()) -> Counts:
    bench.known = known
    try:
        if unit.cases:
            Sweep(bench, unit).run()
        else:
            # Hypothesis takes a while to load, and many commands never need it.
            from aftercrash.search.walks import run_walks

            run_walks(bench, unit)
    except RaisedWithNoFault as raised:
        raise explained_raise(bench, raised) from None
    return bench.counts


class Work(NamedTuple):
    task: Task
    take: Callable[[Any], None]
    """Gets the task's result."""


class Run:
    """One job's way from its records and its plan to its result."""

    def __init__(
        self,
        job: Job,
        recorded: Mapping[str, Counterexample],
        baseline: Callable[[], Installed] | None = None,
    ) -> None:
        """`baseline` installs another copy of the target. A finding is then known only if it shows there too."""
        self.job, self.outcome = job, Outcome()
        self.records = Records.for_release(recorded if job.search.records else {}, job.installed.version)
        self.known_keys = self.records.known_keys()
        self.result = self._blank = blank_result(job)
        """It holds what was found only once the run has `finished`."""
        self.units = self.units_done = 0
        self.finished = False
        self.waiting = deque([Work(Task(job, prepare), self._take_plan)])
        self.running: dict[int, Work] = {}
        self._replaying = bool(self.records.by_name)
        if self._replaying:
            self.waiting.appendleft(Work(Task(job, replay_records, (self.records,)), self._take_records))
        self._baseline = baseline
        self._started: float | None = None
        self._search_started: float | None = None
        self._unconfirmed: dict[Hashable, Sighting] = {}
        self._seen: set[Hashable] = set()
        self._known: dict[str, list[Sighting]] = defaultdict(list)
        """By record, what is yet to be tried on the baseline."""

    def next_task(self) -> Task:
        task, take = self.waiting.popleft()
        self._started = self._started or time.time()
        if task.function is perform:
            self._search_started = self._search_started or time.time()
        task = task._replace(deadline=self._deadline(grace=task.function not in (prepare, perform)))
        self.running[id(task)] = Work(task, take)
        return task

    def take(self, task: Task, result: Any, eager: bool) -> None:
        """Take in a task's result. With `eager`, a new sighting is confirmed before the search goes on."""
        work = self.running.pop(id(task))
        if isinstance(result, HarnessError | Unavailable) and task.function is not absent_from:
            self._take_error(work, result)
        else:
            work.take(result)
        # Under a budget too, or a long search would leave no time to reduce what it found first.
        eager = eager or self.job.search.budget is not None
        if not self._replaying and (eager or not (self.waiting or self.running)):
            self.waiting.extendleft(reversed(list(self._confirmations())))
        if not (self.waiting or self.running):
            self.waiting += list(self._baseline_checks())
        self._enforce_limits()
        if not (self.waiting or self.running):
            self.finish()

    def has_violation(self) -> bool:
        return any(each.is_violation() for each in self.outcome.findings)

    def finish(self, cut: str = "") -> None:
        """Give the verdict on the outcome as it stands. `cut` says why the work was left, if it was."""
        if cut:
            self._stop_searching()
            self.outcome.counts.undone |= {(start.name, 1) for start in self.job.scenario.starts}
            self.outcome.shortfalls.append(cut)
        self.finished, self.result = True, result_of(self.job, self._blank, self.outcome)

    def _deadline(self, grace: bool) -> float:
        if (budget := self.job.search.budget) is None or self._started is None:
            return math.inf
        return self._started + budget + (max(LEAST_GRACE, budget * GRACE_SHARE) if grace else 0)

    def _take_error(self, work: Work, error: HarnessError | Unavailable) -> None:
        notes = self.outcome.errors if isinstance(error, HarnessError) else self.outcome.shortfalls
        if not notes:
            notes.append(str(error))
        if work.task.function is replay_records:
            self._replaying = False
        self._abandon([work])
        self._stop_searching()

    def _take_records(self, replayed: Replayed) -> None:
        self._replaying, outcome = False, self.outcome
        outcome.records = replayed.results
        passed = {each.name for each in replayed.results if each.outcome == "passes"}
        self.records.healed = {
            name
            for name, each in self.records.open().items()
            if name in passed and each.backend == self.job.backend
        }
        outcome.findings += replayed.findings
        outcome.shortfalls += replayed.shortfalls
        for name, sighting in replayed.known:
            self.records.learn(name, sighting)
            self._known[name].append(sighting)
        self._note(replayed.sightings)

    def _take_plan(self, planned: Plan) -> None:
        (index, shards), outcome = self.job.search.shard, self.outcome
        if shards > 1:
            outcome.plan = digest(self.job.faults, planned.units).hex()
        outcome.counts.witnessed |= planned.witnessed
        outcome.counts.undone |= planned.undone
        if planned.cut_short:
            outcome.counts.units_cut_short += 1
        units = planned.units[index - 1 :: shards]
        self.units = len(units)
        self.waiting += [
            Work(Task(self.job, perform, (each, self.known_keys)), self._take_unit) for each in units
        ]
        if outcome.errors:
            self._stop_searching()

    def _take_unit(self, counts: Counts) -> None:
        outcome = self.outcome
        self.units_done += 1
        outcome.counts.add(counts)
        outcome.search_seconds = time.time() - (self._search_started or 0)
        self._note(counts.sightings.values())
        if outcome.counts.is_stalled() and STALLED not in outcome.shortfalls:
            outcome.shortfalls.append(STALLED)
        if counts.units_cut_short or outcome.counts.is_stalled():
            self._stop_searching()

    def _take_confirmed(self, confirmed: Confirmed) -> None:
        self.outcome.findings += confirmed.findings
        for name, sighting in confirmed.known:
            self._known[name].append(sighting)
        if confirmed.out_of_time:
            self.outcome.shortfalls.append(NO_TIME)

    def _note(self, sightings: Iterable[Sighting]) -> None:
        for sighting in sightings:
            if (kind := sighting.kind()) not in self._seen:
                self._unconfirmed[kind] = min(
                    self._unconfirmed.get(kind, sighting), sighting, key=Sighting.size
                )

    def _confirmations(self) -> Iterator[Work]:
        """A task for each failure that is not confirmed yet. Each property gets its turn before any repeats."""
        sightings, self._unconfirmed = self._unconfirmed, {}
        self._seen |= sightings.keys()
        shown = {each.recorded_as for each in self.outcome.findings if each.known}
        groups: dict[str, dict[Key, list[Sighting]]] = defaultdict(lambda: defaultdict(list))
        for sighting in sorted(sightings.values(), key=Sighting.size):
            groups[sighting.failure.property][sighting.failure.key()].append(sighting)
        for row in zip_longest(*(group.values() for group in groups.values())):
            for alike in filter(None, row):
                yield Work(Task(self.job, confirm, (alike, self.records, shown)), self._take_confirmed)

    def _baseline_checks(self) -> Iterator[Work]:
        """A signature can't tell a known defect from a new one that looks like it. The baseline can."""
        install, self._baseline = self._baseline, None
        if not (install and self._known):
            return
        try:
            pinned = replace(self.job, installed=install(), judged_as=None)
        except (HarnessError, Unavailable) as error:
            self._take_baseline(error)
            return
        if pinned.installed.digest == self.job.installed.digest or pinned.unsupported():
            return
        # One sighting stands for all of its kind, but a new defect may show on only some of their routes.
        for sighting in self.outcome.counts.failed.values():
            if not sighting.faults and (name := self.records.known_as(sighting)):
                self._known[name].append(sighting)
        for name, sightings in self._known.items():
            once = sorted({each.trace: each for each in sightings}.values(), key=Sighting.size)
            yield Work(Task(pinned, absent_from, (self.records.by_name[name], once)), self._take_baseline)

    def _take_baseline(self, absent: list[Sighting] | HarnessError | Unavailable) -> None:
        if isinstance(absent, Exception):
            reason = str(absent).partition("\n")[0]
            say(f"Known findings are matched by signature alone, as the pinned release did not run: {reason}")
        elif absent:
            self.waiting.append(Work(Task(self.job, confirm_as_new, (absent,)), self._take_confirmed))

    def _enforce_limits(self) -> None:
        if not (self.waiting and self.has_violation()):
            return
        if time.time() > self._deadline(grace=True):
            note = NO_TIME
        elif len([each for each in self.outcome.findings if not each.known]) >= MOST_FINDINGS:
            note = TOO_MANY
        else:
            return
        self._stop_searching()
        if self.waiting or note == TOO_MANY:
            self.outcome.shortfalls.append(note)
        self.waiting.clear()

    def _stop_searching(self) -> None:
        self._abandon(work for work in self.waiting if work.task.function is perform)
        self.waiting = deque(work for work in self.waiting if work.task.function not in (prepare, perform))

    def _abandon(self, works: Iterable[Work]) -> None:
        counts = self.outcome.counts
        for unit in (work.task.args[0] for work in works if work.task.function is perform):
            counts.units_cut_short += 1
            counts.undone |= {(case.start.name, case.depth) for case in unit.cases if case.exhaustive}


def progress(runs: Sequence[Run], pool: Pool, fail_fast: bool = False) -> Iterator[Run]:
    """Work through the runs, and yield each whenever it has moved on."""
    while True:
        for worker in pool.idle():
            if ready := [run for run in runs if run.waiting]:
                # A worker stays with its job if it can, since a change of job starts a new target.
                run = min(
                    ready, key=lambda run: (not same_bench(pool.jobs[worker], run.job), bool(run.running))
                )
                pool.submit(worker, run.next_task())
        if not pool.busy():
            return
        task, result = pool.collect()
        run = next(run for run in runs if id(task) in run.running)
        run.take(task, result, eager=fail_fast)
        if fail_fast and run.has_violation():
            for each in runs:
                if each is run or not each.finished:
                    if not each.finished:
                        each.finish(FIRST_VIOLATION)
                    yield each
            return
        yield run
