"""Runs a unit's trials on the real target.

Lock files name the process that made them. So all the images of a unit are taken first, the target is
restarted, and only then are they judged.
"""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import groupby
from random import Random
from typing import NamedTuple

from aftercrash.api.contract import Action
from aftercrash.execute.bench import Bench
from aftercrash.execute.execution import Execution, Passed
from aftercrash.execute.faults import KINDS
from aftercrash.search.crash_images import Alike, CrashImages, CrashState, after_reply
from aftercrash.search.kills import Ending, KillCheck
from aftercrash.search.recording import Recorder, Recording
from aftercrash.search.trials import DEPTH, Hold, Trial, Unit
from aftercrash.traces.digest import digest
from aftercrash.traces.failure import Key
from aftercrash.traces.trace import (
    LOST_RESPONSE,
    PAUSE,
    POWER_LOSS,
    RESTART,
    RETRY,
    Fault,
    Point,
    Step,
    Trace,
)

RECORDING_SHARE = 0.25


class Due(NamedTuple):
    """A crash state that waits to be judged, and the steps to take from it before its recovery."""

    trial: Trial
    state: CrashState
    then: tuple[Step, ...] = ()


class Sweep:
    def __init__(self, bench: Bench, unit: Unit) -> None:
        self._bench, self._sandbox, self._counts = bench, bench.sandbox, bench.counts
        self._trials, self._random, self._faults = unit.trials, Random(unit.seed), bench.job.faults
        self._recorder = Recorder(bench)
        self._explored: set[Hashable] = set()
        self._failed: set[Key] = set(bench.known)
        self._unfinished: set[Trial] = set()
        self._due: list[Due] = []
        self._unwatched: list[tuple[Trial, tuple[Step, ...]]] = []
        """Faults that need no point. They wait until the target runs unwatched, which is quicker."""

    def run(self) -> None:
        enough = 0.0
        for _, group in groupby(self._trials, lambda trial: trial.case.identity):
            if not self._due:
                # Under a time limit, taking images stops while there is still time to judge them.
                enough = time.time() + (self._bench.deadline - time.time()) * RECORDING_SHARE
            self._run_case(list(group))
            if time.time() > enough:
                self._judge_all()
        self._judge_all()
        for trial in self._trials:
            if trial not in self._unfinished:
                self._counts.done[trial.tier] += 1
            elif trial.tier == DEPTH:
                self._counts.undone.add((trial.case.start.name, trial.case.depth))

    def _run_case(self, trials: list[Trial]) -> None:
        if self._out_of_time(*trials):
            return
        self._sandbox.watch(bool(set(self._faults) & set(KINDS)))
        recorded = [trial for trial in trials if trial.by_image or trial.tier == DEPTH]
        if recorded:
            self._record(recorded)
        races: dict[Hashable, list[Trial]] = defaultdict(list)
        for trial in (each for each in trials if not each.by_image and each.tier != DEPTH):
            if trial.hold:
                races[trial.steps[1:], trial.hold.stretch].append(trial)
            elif trial.crashes_last:
                self._crash_last(trial, self._reach(trial, trial.steps[:-1], POWER_LOSS in self._faults))
            elif Trace((), trial.steps).needs_points():
                self._play(trial, trial.steps)
            else:
                self._unwatched.append((trial, trial.steps))
        for stretch in races.values():
            self._race(stretch)

    def _record(self, trials: list[Trial]) -> None:
        """Run the case with no fault, and note the crash states that its trials ask for."""
        case, named = trials[0].case, any(trial.by_image for trial in trials)
        power = POWER_LOSS in self._faults and (named or case.writes)
        if not (recording := self._recorder.record(case, power, bare=named)):
            # A step may lie on a branch that the target does not take. The depth tier has the other branches too.
            is_moot = self._recorder.last and not self._recorder.last.ran
            self._unfinished.update(each for each in trials if not (is_moot and each.tier == DEPTH))
            return
        for trial in trials:
            if trial.by_image:
                self._note_named(trial, recording)
            elif self._bench.scenario.faults_reach(case.action.verb) and case.action.verb != "clock":
                self._note_all(trial, recording)

    def _note_named(self, trial: Trial, recording: Recording) -> None:
        (action, fault), *then = trial.steps
        if fault and (found := recording.images.of(fault)):
            self._due.append(Due(trial, CrashState(recording.before, action, *found), tuple(then)))
        elif not fault and then[0].fault and (alike := recording.later.get(then[0].fault.how)):
            self._due.append(Due(trial, CrashState(recording.after, RESTART, alike.members[0], alike)))
        else:
            self._unfinished.add(trial)
            self._counts.unfired[fault.kind if fault else POWER_LOSS] += 1

    def _note_all(self, trial: Trial, recording: Recording) -> None:
        case, images = trial.case, recording.images
        if not case.writes and len({each.group for each in images.distinct()}) < 2:
            return
        self._note_each(trial, recording.before, case.action, images.distinct())
        self._note_each(trial, recording.after, RESTART, recording.later.values())
        if LOST_RESPONSE in self._faults:
            self._unwatched.append((trial, (Step(case.action, Fault(LOST_RESPONSE)),)))

    def _note_each(self, trial: Trial, before: Execution, action: Action, distinct: Iterable[Alike]) -> None:
        """Any image may stand for those that are like it, so that over many steps each is tried."""
        for alike in distinct:
            left = self._random.choice(alike.members)
            if left.fault.kind in self._faults:
                self._due.append(Due(trial, CrashState(before, action, left, alike)))

    def _race(self, stretch: list[Trial]) -> None:
        """A rival that blocks at both ends of a stretch of points is the same case all along it."""
        if len(stretch) > 2:
            stretch.sort(key=lambda trial: trial.hold or Hold(0, 0))
            blocked = [self._play(trial, trial.steps) for trial in (stretch[0], stretch[-1])]
            if all(blocked):
                return
            stretch = stretch[1:-1]
        for trial in stretch:
            self._play(trial, trial.steps)

    def _reach(
        self, trial: Trial, steps: tuple[Step, ...], power: bool = False, may_move: bool = True
    ) -> Execution | None:
        """An execution that has taken the steps with their real faults."""
        self._recorder.end()
        if self._out_of_time(trial):
            return None
        trace = Trace((), steps)
        if not (execution := self._bench.reach(trial.case.trace_before(), power or trace.loses_power())):
            self._unfinished.add(trial)
            return None
        execution.notes_points = sum(bool(step.fault and step.fault.kind == PAUSE) for step in steps) > 1
        for index, step in enumerate(steps):
            record = execution.step(step)
            if record.failure:
                break
            if not step.fault or record.fault or execution.calls.running():
                continue
            if index == 0 or not may_move:
                self._unfinished.add(trial)
                continue
            # A second hold's point was learnt from another request of that verb, which may have written another
            # file. A rival that wrote nothing has no commit to be held before.
            self._counts.unfired -= Counter([step.fault.kind])
            if point := _stand_in(step.fault.at, record.own_points()):
                self._bench.end(execution)
                moved = trace.with_fault(index, step.fault._replace(at=point))
                return self._reach(trial, moved.steps, power, may_move=False)
        return execution

    def _play(self, trial: Trial, steps: tuple[Step, ...]) -> bool:
        """Run the steps and their recovery. Returns whether they passed, with a rival that had to wait."""
        if not (execution := self._reach(trial, steps)):
            return False
        blocked = any(event.note == "blocked" for event in execution.timeline.events)
        self._bench.end(execution)
        return blocked and not execution.failure

    def _crash_last(self, trial: Trial, execution: Execution | None) -> None:
        """Take the images of a trial's last step, from an execution that stands before it."""
        if not execution:
            return
        action, power = trial.steps[-1].action, POWER_LOSS in self._faults
        if action == RETRY and not execution.failure:
            action = execution.next_recovery() or RETRY
        before, images = execution.copy(), CrashImages(self._sandbox, power)
        if not execution.failure and not execution.step(Step(action), images).failure:
            by_class = {alike.group: alike for alike in images.distinct()}
            if len(by_class) > 1:
                self._note_each(trial, before, action, by_class.values())
                if power:
                    self._note_each(trial, execution.copy(), RESTART, after_reply(self._sandbox).values())
        self._bench.end(execution)

    def _judge_all(self) -> None:
        self._recorder.end()
        again = [each for each in self._due if each.then and each.trial.crashes_last]
        self._due = [each for each in self._due if not (each.then and each.trial.crashes_last)]
        for number, (trial, state, _) in enumerate(again):
            if self._out_of_time(trial):
                continue
            # The first kill ends the processes that the images name. A recovery has its own, for its start-up.
            if number == 0 or trial.steps[-1].action == RETRY:
                self._sandbox.kill()
            execution = state.put_back()
            self._sandbox.follow_syncs(POWER_LOSS in self._faults)
            self._crash_last(trial, execution)
        due, self._due, self._explored = self._due, [], set()
        # A sampled kill also ends the processes that the images were taken of, which have to die anyway.
        check = KillCheck(self._bench, self._judge_afresh)
        killed = check.sample([each.state for each in due if not each.then], self._random)
        if due or self._unwatched:
            self._sandbox.watch(False)
        while self._unwatched:
            self._play(*self._unwatched.pop(0))
        for state, ending in list(self._endings(due, killed)):
            if id(state) in killed:
                check.compare(state, ending, killed[id(state)])

    def _endings(self, due: list[Due], killed: dict[int, Ending]) -> Iterator[tuple[CrashState, Ending]]:
        for trial, state, then in due:
            if not self._out_of_time(trial) and (ending := self._judge(state, then, id(state) in killed)):
                yield state, ending

    def _judge(self, state: CrashState, then: tuple[Step, ...], whole: bool) -> Ending | None:
        """Recover an image. Returns how it ended, unless it failed.

        Every image goes through the target's retry. Most are then alike, in the model and in the names and
        sizes of their files, and unless `whole` the rest of the fair schedule is run once for all of those.
        """
        execution, places = self._put_back(state, then), []
        left = execution.judge.view
        if not then:
            self._counts.images += len(state.alike.members)
        if state.alike.nth and execution.crash_state:
            execution.crash_state = digest(execution.crash_state, state.alike.nth)
        shares = not whole and self._sandbox.memory.reuses_processes

        def is_explored() -> bool:
            if shares:
                candidates = execution.judge.oracle.candidates
                places.append((id(state.before), then, *candidates, self._sandbox.outline()))
            return shares and places[-1] in self._explored

        self._bench.end(execution, is_explored)
        if not execution.failure:
            self._explored.update(places)
            return Ending(left, execution.judge.view)
        if execution.failure.key() not in self._failed:
            self._failed.add(execution.failure.key())
            self._bench.refuse_stale_memory(
                lambda: self._judge_afresh(state, then) is None, f"the recovery from {state}"
            )
        return None

    def _judge_afresh(self, state: CrashState, then: tuple[Step, ...] = ()) -> Ending | None:
        """Recover an image once more, to see whether it ends alike. That is no new trace."""
        execution = self._put_back(state, then)
        left = execution.judge.view
        execution.recover()
        return None if execution.failure else Ending(left, execution.judge.view)

    def _put_back(self, state: CrashState, then: tuple[Step, ...]) -> Execution:
        execution = state.put_back()
        if then and not execution.failure:
            execution.play(Trace((), then))
        return execution

    def _out_of_time(self, *trials: Trial) -> bool:
        if self._bench.must_stop():
            self._unfinished.update(trials)
        return self._counts.units_cut_short > 0


def _stand_in(point: Point, passed: list[Passed]) -> Point | None:
    """The first durable point of the same kind, or else the last of any kind."""
    durable = [each.point for each in passed if each.durable]
    return next((each for each in durable if each.kind == point.kind), durable[-1] if durable else None)
