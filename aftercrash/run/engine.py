"""Runs jobs: replays the records, spreads the search over the workers, and confirms what they saw."""

from __future__ import annotations

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

from aftercrash.errors import HarnessError, Unavailable
from aftercrash.execute.counts import Counts
from aftercrash.execute.job import Job
from aftercrash.findings.confirm import Confirmed, confirm, confirm_as_new
from aftercrash.findings.probe import absent_from
from aftercrash.findings.records import Records, Replayed, replay_records
from aftercrash.run.results import Outcome, blank_result, result_of
from aftercrash.run.searching import SEARCHING, arrange, perform, prepare, survey
from aftercrash.run.workers import Pool, Task, same_bench, say
from aftercrash.search.plan import Plan
from aftercrash.search.policy import Policy
from aftercrash.search.schedule import Schedule
from aftercrash.search.survey import Kind
from aftercrash.search.trials import DEPTH, RULES, Unit
from aftercrash.targets import Installed
from aftercrash.traces.counterexample import Counterexample
from aftercrash.traces.digest import digest
from aftercrash.traces.failure import Key, Sighting

MOST_FINDINGS = 30
SURVEY_SHARE = 1 / 2
"""Of all the time that a search has."""
GRACE_SHARE, LEAST_GRACE = 0.2, 5
"""Past a budget, failures are still reduced for this share of it, and for at least this many seconds."""
STALLED = "the search stopped at a failure that hung, or waited out a time-out"
TOO_MANY = f"further failures were seen, past the limit of {MOST_FINDINGS} findings"
NO_TIME = "further failures were seen, and there was no time to reduce them"
FIRST_VIOLATION = "stopped at the first violation"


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
        self._baseline, self._policy = baseline, Policy.of(job)
        self._surveyed: dict[int, list[Kind]] = {}
        self._met: set[str] = set()
        self._stopped = False
        self._started: float | None = None
        self._search_started: float | None = None
        self._unconfirmed: dict[Hashable, Sighting] = {}
        self._seen: set[Hashable] = set()
        self._known: dict[str, list[Sighting]] = defaultdict(list)
        """By record, what is yet to be tried on the baseline."""

    def next_task(self) -> Task:
        task, take = self.waiting.popleft()
        self._started = self._started or time.time()
        if task.function is prepare:
            self._search_started = self._search_started or time.time()
        task = task._replace(deadline=self._deadline(task.function))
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

    def _deadline(self, function: Callable[..., Any]) -> float:
        """A profile's own time limits the search alone. A budget covers the records and the reduction too."""
        seconds, budget = self._policy.seconds, self.job.search.budget
        if seconds is None or self._started is None:
            return math.inf
        if function in SEARCHING:
            began = self._search_started if budget is None and self._search_started else self._started
            return began + seconds * (SURVEY_SHARE if function is survey else 1)
        return math.inf if budget is None else self._started + budget + max(LEAST_GRACE, budget * GRACE_SHARE)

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
        """Each shard runs the whole survey, as all its other work follows from that. It counts only its own part."""
        outcome = self.outcome
        if self.job.search.shard != (1, 1):
            outcome.plan = digest(self.job.faults, *map(Unit.outline, planned.units)).hex()
        outcome.counts.witnessed.update(planned.witnessed)
        outcome.counts.units_cut_short += planned.cut_short
        outcome.totals[RULES] = planned.rules
        self.units += sum(map(self._is_ours, range(len(planned.units))))
        for number, unit in enumerate(planned.units):
            take = partial(self._take_survey, planned, number)
            self._search(Work(Task(self.job, survey, (unit, self.known_keys)), take))

    def _take_survey(self, planned: Plan, number: int, surveyed: tuple[Counts, list[Kind]]) -> None:
        counts, self._surveyed[number] = surveyed
        if self._is_ours(number):
            self._count(counts)
        else:
            self.outcome.counts.units_cut_short += counts.units_cut_short
            if counts.is_stalled():
                self._stop_searching()
        self._met.update(counts.marks)
        if len(self._surveyed) == len(planned.units):
            unmet = {name: cases for name, cases in planned.witnessed.items() if name not in self._met}
            planned = planned._replace(witnessed=unmet)
            kinds = [kind for _, found in sorted(self._surveyed.items()) for kind in found]
            self._search(
                Work(Task(self.job, arrange, (planned, kinds)), partial(self._take_schedule, planned))
            )

    def _take_schedule(self, planned: Plan, scheduled: Schedule) -> None:
        outcome = self.outcome
        if self.job.search.shard != (1, 1):
            outcome.schedule = digest(*map(Unit.outline, scheduled.units)).hex()
        outcome.totals |= scheduled.totals
        outcome.is_scheduled = True
        outcome.counts.undone |= scheduled.undone
        outcome.counts.units_cut_short += scheduled.cut_short
        for number, unit in enumerate(scheduled.units, len(planned.units)):
            if self._is_ours(number):
                self.units += 1
                self._search(Work(Task(self.job, perform, (unit, self.known_keys)), self._take_unit))

    def _take_unit(self, counts: Counts) -> None:
        self._count(counts)
        if counts.units_cut_short:
            self._stop_searching()

    def _is_ours(self, number: int) -> bool:
        index, shards = self.job.search.shard
        return number % shards == index - 1

    def _search(self, work: Work) -> None:
        if self._stopped:
            self._abandon([work])
        else:
            self.waiting.append(work)

    def _count(self, counts: Counts) -> None:
        outcome = self.outcome
        self.units_done += 1
        outcome.counts.add(counts)
        outcome.search_seconds = time.time() - (self._search_started or 0)
        self._note(counts.sightings.values())
        if outcome.counts.is_stalled():
            if STALLED not in outcome.shortfalls:
                outcome.shortfalls.append(STALLED)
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
        if time.time() > self._deadline(confirm):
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
        self._stopped = True
        self._abandon(self.waiting)
        self.waiting = deque(work for work in self.waiting if work.task.function not in SEARCHING)

    def _abandon(self, works: Iterable[Work]) -> None:
        counts = self.outcome.counts
        for task in (work.task for work in works if work.task.function in (survey, arrange, perform)):
            counts.units_cut_short += 1
            if task.function is perform:
                cases = (trial.case for trial in task.args[0].trials if trial.tier == DEPTH)
                counts.undone |= {(case.start.name, case.depth) for case in cases}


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
