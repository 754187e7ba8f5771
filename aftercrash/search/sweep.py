"""Runs a unit's cases: each on the real target, and each of its crash states through the target's recovery.

Lock files name the process that made them. So all the images of a unit are taken first, the target is
restarted, and only then are they judged.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress
from itertools import groupby
from random import Random
from typing import Any

from aftercrash.errors import HarnessError
from aftercrash.execute.bench import Bench
from aftercrash.execute.execution import Execution
from aftercrash.execute.faults import faults_at
from aftercrash.sandbox.files import seccomp
from aftercrash.sandbox.image import Image
from aftercrash.search.cases import Case
from aftercrash.search.crash_images import CrashImages, CrashState, WritePoint, after_reply
from aftercrash.search.kills import Ending, KillCheck
from aftercrash.search.plan import Unit
from aftercrash.search.policy import Policy
from aftercrash.search.races import races
from aftercrash.traces.digest import digest
from aftercrash.traces.failure import Key
from aftercrash.traces.masking import masked
from aftercrash.traces.trace import (
    CALLER_ONLY,
    CRASH,
    IO_ERROR,
    LEASE_EXPIRY,
    LOST_RESPONSE,
    PAUSE,
    POWER_LOSS,
    REPLY,
    RESTART,
    TORN_WRITE,
    Fault,
    Step,
    Trace,
)

RECORDING_SHARE = 0.25


class Sweep:
    def __init__(self, bench: Bench, unit: Unit) -> None:
        self.bench, self.sandbox, self.counts, self.cases = bench, bench.sandbox, bench.counts, unit.cases
        self.random, self.policy, self.faults = Random(unit.seed), Policy.of(bench.job), bench.job.faults
        self._explored: set[Hashable] = set()
        self._failed: set[Key] = set(bench.known)
        self._unwatched: list[tuple[Case, tuple[Step, ...]]] = []
        """Faults that need no point. They wait until the target runs unwatched, which is quicker."""

    def run(self) -> None:
        states: list[CrashState] = []
        for case in self._in_time([case for case in self.cases if case.watched]):
            if not states:
                # Under a budget, taking images stops while there is still time to judge them.
                enough = time.time() + (self.bench.deadline - time.time()) * RECORDING_SHARE
            self.sandbox.watch(True)
            states += self._run_watched(case)
            if time.time() > enough:
                self._judge_all(states)
                states = []
        self._judge_all(states)
        self._run_plain([case for case in self.cases if not case.watched])

    def _judge_all(self, states: list[CrashState]) -> None:
        # A torn write is what sets off a repair, so every profile crashes the recovery from one for each case.
        torn = [each for each in states if each.fault.how == TORN_WRITE]
        sampled = {each.case: each for each in self.random.sample(torn, len(torn))}
        if twice := states if self.policy.every_recovery else list(sampled.values()):
            states += self._crash_again(twice)
        # A sampled kill also ends the processes that the images were taken of, which have to die anyway.
        check = KillCheck(self.bench, self._judge_afresh)
        killed = check.sample(states, self.policy.effort.kills, self.random)
        self.sandbox.watch(False)
        while self._unwatched:
            self._play(*self._unwatched.pop(0))
        endings, alike = {}, Counter[Hashable]()
        for state in states:
            place = (id(state.before), state.fault._replace(at=REPLY))
            if self.bench.must_stop():
                self._leave(state.case)
            else:
                endings[id(state)] = self._judge(state, alike[place], whole=id(state) in killed)
            alike[place] += 1
        for state in states:
            if id(state) in killed and (ending := endings.get(id(state))):
                check.compare(state, ending, killed[id(state)])

    def _run_plain(self, cases: list[Case]) -> None:
        for prefix, group in groupby(cases, Case.trace_before):
            execution = None
            for case in self._in_time(list(group)):
                if not (execution := execution or self.bench.reach(prefix)):
                    self._leave(case)
                    continue
                before = execution.judge.oracle.candidates
                self._take(execution, case)
                changed = execution.judge.oracle.candidates != before or case.action.verb == "clock"
                if changed or execution.failure:
                    self.bench.end(execution)
                    execution = None
                else:
                    # An action that changed nothing leaves the target ready for the next one.
                    self.counts.traces += 1

    def _take(self, execution: Execution, case: Case, images: CrashImages | None = None) -> bool:
        """Take a case's own step, and return whether it ran and passed."""
        record, job = execution.step(Step(case.action), images), self.bench.job
        if job.search.observe and record.ran and not record.failure:
            seen = masked((record.reply, record.view), job.dsn)
            self.counts.observed[case.start.name, (*case.prefix, case.action)] = seen
        return record.ran and not record.failure

    def _run_watched(self, case: Case) -> list[CrashState]:
        """Run a case with no fault and take its images. Then run it under each fault that needs a live process."""
        power, effort = POWER_LOSS in self.faults, self.policy.effort
        if not (execution := self.bench.reach(case.trace_before(), power)):
            self._leave(case)
            return []
        by_class = effort.classes_from is not None and case.depth >= effort.classes_from and not case.raced
        images = CrashImages(self.sandbox, self.faults, self.policy.every_image and not by_class, self.random)
        before, first = execution.copy(), self.sandbox.capture()
        passed = self._take(execution, case, images)
        view, memo, states = execution.judge.view, self.sandbox.memo, []
        if passed:
            states = [CrashState(case, before, case.action, *each) for each in images.taken()]
            if power:
                after = execution.copy()
                states += [CrashState(case, after, RESTART, *each) for each in after_reply(self.sandbox)]
            if view != before.judge.view and len(images.points) == 1 and not seccomp.missing():
                raise HarnessError(
                    f"{case.action} changed the readback with no write in the watched folder or database. "
                    "Keep the store under ctx.store or at ctx.dsn, and write it from the driver's processes"
                )
        sound = not execution.failure
        self.bench.end(execution)
        self.counts.skipped_points += images.skipped
        if not sound:
            self._leave(case)
            return []
        if view != before.judge.view:
            self._check_reader(first, memo, view)
        if images.points and case.writes:
            self._run_live_faults(case, before, images.points)
        if case.faulted and effort.images is not None and len(states) > effort.images:
            self._leave(case)
            self.counts.skipped_points += len(states) - effort.images
            return self.random.sample(states, effort.images)
        return states if case.faulted else []

    def _check_reader(self, before: Image, memo: dict[str, Any], view: Any) -> None:
        """A reader that shows the driver's memo would show a step's effect even in the store from before it."""
        echoed = False
        if memo != before.memo and not self.counts.changes_read_from_store:
            self.sandbox.restore(before._replace(memo=memo))
            with suppress(Exception):
                echoed = self.sandbox.read() == view
        if echoed:
            self.counts.changes_read_from_memo += 1
        else:
            self.counts.changes_read_from_store += 1

    def _run_live_faults(self, case: Case, before: Execution, points: list[WritePoint]) -> None:
        every = list(self._live_faults(case, points)) if case.faulted else []
        if PAUSE in self.faults and case.raced:
            bench, timed = self.bench, LEASE_EXPIRY in self.faults
            single = self.sandbox.memory.one_process_for_each_actor
            found = races(
                bench.scenario,
                bench.model,
                before.states()[0],
                case.action,
                points,
                timed,
                single,
                self.random,
            )
            every += found[: self.policy.effort.races]
        for steps in every:
            if Trace((), steps).needs_points():
                self._play(case, steps)
            else:
                self._unwatched.append((case, steps))

    def _live_faults(self, case: Case, points: list[WritePoint]) -> Iterator[tuple[Step, ...]]:
        """The faults that no image can stand for, as a process has to live through them."""
        action, faults = case.action, []
        if LOST_RESPONSE in self.faults:
            cuts = [each for each in points if each.point.on_wire]
            wanted = len(cuts) if self.policy.every_point else min(len(cuts), int(case.raced))
            others = self.random.sample(cuts, wanted)
            chosen = [each.point for each in cuts if each.commits or each in others]
            faults += faults_at(LOST_RESPONSE, [REPLY, *chosen])
        if IO_ERROR in self.faults:
            faults += self._io_errors(points)
        if CRASH in self.faults and case.raced:
            faults.append(Fault(CRASH, self.random.choice(points).point, CALLER_ONLY))
        yield from ((Step(action, fault),) for fault in faults)
        if POWER_LOSS in self.faults and self.sandbox.server and case.raced:
            yield Step(action), Step(RESTART, Fault(POWER_LOSS, how="all"))
            yield (Step(action, Fault(POWER_LOSS, self.random.choice(points).point, "all")),)

    def _io_errors(self, passed: list[WritePoint]) -> list[Fault]:
        every = self.policy.every_point
        points = [each.point for each in passed if each.point.on_wire and (every or each.commits)]
        points += [
            each.point for each in passed if not each.point.on_wire and faults_at(IO_ERROR, [each.point])
        ]
        if every:
            return faults_at(IO_ERROR, points)
        one_of_each = {(point.kind, point.path): point for point in self.random.sample(points, len(points))}
        return [fault for fault in faults_at(IO_ERROR, one_of_each.values()) if fault.how != "ENOSPC"]

    def _play(self, case: Case, steps: tuple[Step, ...]) -> None:
        trace = Trace((), steps)
        if self.bench.must_stop():
            self._leave(case)
        elif execution := self.bench.reach(case.trace_before(), trace.loses_power()):
            execution.play(trace)
            self.bench.end(execution)

    def _judge(self, state: CrashState, nth: int, whole: bool) -> Ending | None:
        """Recover the `nth` image of its class. Returns how it ended, unless it failed.

        Every image goes through the target's retry. Most are then alike, in the model and in the names and
        sizes of their files, and unless `whole` the rest of the fair schedule is run once for all of those.
        """
        execution, places = state.put_back(), []
        left = execution.judge.view
        if nth and execution.crash_state:
            execution.crash_state = digest(execution.crash_state, nth)
        shares = not whole and not self.policy.every_recovery and self.sandbox.memory.reuses_processes

        def is_explored() -> bool:
            if shares:
                places.append(
                    (state.case.identity, *execution.judge.oracle.candidates, self.sandbox.outline())
                )
            return shares and places[-1] in self._explored

        self.bench.end(execution, is_explored)
        if not execution.failure:
            self._explored.update(places)
            return Ending(left, execution.judge.view)
        if execution.failure.key() not in self._failed:
            self._failed.add(execution.failure.key())
            self.bench.refuse_stale_memory(
                lambda: self._judge_afresh(state) is None, f"the recovery from {state}"
            )
        return None

    def _judge_afresh(self, state: CrashState) -> Ending | None:
        """Recover an image once more, to see whether it ends alike. That is no new trace."""
        execution = state.put_back()
        left = execution.judge.view
        execution.recover()
        return None if execution.failure else Ending(left, execution.judge.view)

    def _crash_again(self, states: list[CrashState]) -> list[CrashState]:
        """The crash states of the first step of each recovery, from one image of each class."""
        self.sandbox.kill()
        again = []
        classes = {
            (each.case, each.action, self.sandbox.identity(each.image, whole=False)): each for each in states
        }
        for state in classes.values():
            if self.bench.must_stop():
                self._leave(state.case)
                continue
            execution = state.put_back()
            if not execution.failure and (action := execution.next_recovery()):
                before, images = execution.copy(), CrashImages(self.sandbox, (CRASH,), False, self.random)
                if not execution.step(Step(action), images).failure:
                    again += [CrashState(state.case, before, action, *each) for each in images.taken()]
            if execution.failure:
                self.bench.end(execution)
        return again

    def _in_time(self, cases: list[Case]) -> Iterator[Case]:
        for case in cases:
            if self.bench.must_stop():
                self._leave(case)
            else:
                yield case

    def _leave(self, case: Case) -> None:
        if case.exhaustive:
            self.counts.undone.add((case.start.name, case.depth))
