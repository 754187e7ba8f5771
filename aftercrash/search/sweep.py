"""Runs a unit's cases: each on the real target, and each of its crash states through the target's recovery.

Lock files name the process that made them. So every image of a unit is recorded in one generation of the
target, and judged in the next.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress
from itertools import groupby
from random import Random
from typing import Any, NamedTuple

from aftercrash.errors import HarnessError
from aftercrash.execute.bench import Bench
from aftercrash.execute.execution import Execution
from aftercrash.sandbox.files import seccomp
from aftercrash.sandbox.points import WORLD
from aftercrash.sandbox.sandbox import Image
from aftercrash.search.cases import Case
from aftercrash.search.images import Camera, Passed, after_reply
from aftercrash.search.plan import Unit
from aftercrash.search.races import races
from aftercrash.traces.failure import show
from aftercrash.traces.trace import HOWS, REPLY, RESTART, Fault, Step, Trace

WIRE = ("query", "execute", "end", "copy")
KILL_TRIES = 3
SAMPLE_TRIES = 6
RECORDING_SHARE = 0.25


class Shot(NamedTuple):
    """One crash state: the execution before a step, the step with its fault, and what that leaves."""

    case: Case
    before: Execution
    step: Step
    image: Image

    def trace(self) -> Trace:
        return Trace(self.before.trace.setup, (*self.before.trace.steps, self.step))


class Sweep:
    def __init__(self, bench: Bench, unit: Unit) -> None:
        self.bench, self.sandbox, self.cases = bench, bench.sandbox, unit.cases
        self.random = Random(unit.seed)
        self.faults, self.profile = bench.job.faults, bench.job.search.profile
        self.power = "power-loss" in self.faults
        self._trodden: set[Hashable] = set()
        self._unwatched: list[tuple[Case, tuple[Step, ...]]] = []
        """Faults that need no point, and so wait for the quicker generation."""

    def run(self) -> None:
        shots: list[Shot] = []
        for case in self._in_time([case for case in self.cases if case.watched]):
            if not shots:
                # Under a budget, recording stops while there is still time to judge what it has.
                enough = time.time() + (self.bench.deadline - time.time()) * RECORDING_SHARE
            self.sandbox.watch(True)
            shots += self._record(case)
            if time.time() > enough:
                self._judge_all(shots)
                shots = []
        self._judge_all(shots)
        self._run_plain([case for case in self.cases if not case.watched])

    def _judge_all(self, shots: list[Shot]) -> None:
        # A torn write is what sets off a repair, so every profile crashes the recovery from one for each case.
        torn = [shot for shot in shots if shot.step.fault and shot.step.fault.how == "torn"]
        sampled = {shot.case: shot for shot in self.random.sample(torn, len(torn))}
        if twice := shots if self.profile == "deep" else list(sampled.values()):
            shots += self._crash_again(twice)
        # A sampled kill also ends the recording generation, which has to die anyway.
        real = self._sample_kills(shots)
        self.sandbox.watch(False)
        while self._unwatched:
            self._play(*self._unwatched.pop(0))
        judged, alike = {}, Counter[Hashable]()
        for shot in shots:
            place = (id(shot.before), shot.step.fault and shot.step.fault._replace(at=REPLY))
            alike[place] += 1
            if self.bench.out_of_time():
                self._leave(shot.case)
            elif (views := self._judge(shot, alike[place] - 1, whole=id(shot) in real)) and id(shot) in real:
                judged[id(shot)] = views
        for shot in shots:
            if id(shot) in judged:
                self._compare(shot, judged[id(shot)], real[id(shot)])

    def _sample_kills(self, shots: list[Shot]) -> dict[int, tuple[Any, Any]]:
        """What real kills give, by shot. A fresh target may number its points otherwise; then another is tried."""
        crashes = [shot for shot in shots if shot.step.fault and shot.step.fault.kind == "crash"]
        wanted, real, counts = self.bench.job.effort.kills, {}, self.bench.tally.counts
        missed = counts["kills that missed"]
        for tried, shot in enumerate(self.random.sample(crashes, min(len(crashes), wanted * SAMPLE_TRIES))):
            if tried == wanted + counts["kills that missed"] - missed or self.bench.out_of_time():
                break
            if views := self._really(shot):
                real[id(shot)] = views
        return real

    def _run_plain(self, cases: list[Case]) -> None:
        for prefix, group in groupby(cases, _prefix):
            execution = None
            for case in self._in_time(list(group)):
                if not (execution := execution or self.bench.reach(prefix)):
                    self._leave(case)
                    continue
                before, unchanged = execution.oracle.candidates, False
                with self.bench.judging(execution, ends=False):
                    self._take(execution, case)
                    unchanged = execution.oracle.candidates == before and case.action.verb != "clock"
                    if not unchanged:
                        execution.finish()
                    self.bench.tally.counts["traces"] += 1
                # An action that changed nothing leaves the target ready for the next one.
                execution = execution if unchanged else None

    def _take(self, execution: Execution, case: Case, camera: Camera | None = None) -> None:
        execution.run(Step(case.action), camera)
        if self.bench.job.search.observe and not execution.missed:
            self.bench.tally.observed[case.start.name, (*case.prefix, case.action)] = execution.observed()

    def _record(self, case: Case) -> list[Shot]:
        if not (execution := self.bench.reach(_prefix(case), self.power)):
            self._leave(case)
            return []
        most, limit = self.bench.job.effort.images, self.bench.job.effort.classes_from
        by_class = limit is not None and case.depth >= limit and not case.raced
        whole = self.profile != "quick" and most is None and not by_class
        before, camera = execution.copy(), Camera(self.sandbox, self.faults, whole, self.random)
        shots, sound, first = [], False, self.sandbox.capture()
        with self.bench.judging(execution):
            self._take(execution, case, camera)
            sound, view, memo = True, execution.view, self.sandbox.memo
            shots = [Shot(case, before, Step(case.action, fault), image) for fault, image in camera.images()]
            if self.power and not execution.missed:
                after = execution.copy()
                shots += [
                    Shot(case, after, Step(RESTART, fault), image)
                    for fault, image in after_reply(self.sandbox)
                ]
            if execution.view != before.view and len(camera.passed) == 1 and not seccomp.missing():
                raise HarnessError(
                    f"{case.action} changed the readback with no write in the watched folder or database. "
                    "Keep the store under ctx.store or at ctx.dsn, and write it from the driver's processes"
                )
        self.bench.tally.counts["skipped points"] += camera.skipped
        if sound and view != before.view:
            self._check_reader(first, memo, view)
        if not sound:
            self._leave(case)
        elif camera.passed and case.writes:
            faults = self._real_faults(case, camera.passed) if case.faulted else ()
            for steps in (*faults, *self._races(case, before, camera.passed)):
                if Trace((), steps).needs_points():
                    self._play(case, steps)
                else:
                    self._unwatched.append((case, steps))
        if case.faulted and most is not None and len(shots) > most:
            self._leave(case)
            self.bench.tally.counts["skipped points"] += len(shots) - most
            return self.random.sample(shots, most)
        return shots if case.faulted else []

    def _check_reader(self, before: Image, memo: dict[str, Any], view: Any) -> None:
        """A reader that shows the driver's memo would show a step's effect even in the store from before it."""
        counts, echoed = self.bench.tally.counts, False
        if memo != before.memo and not counts["changes read from the store"]:
            self.sandbox.restore(before._replace(memo=memo))
            with suppress(Exception):
                echoed = self.sandbox.read() == view
        counts["changes read from the memo" if echoed else "changes read from the store"] += 1

    def _real_faults(self, case: Case, passed: list[Passed]) -> Iterator[tuple[Step, ...]]:
        """The faults that no image can stand for, as a process has to live through them."""
        action, deep = case.action, self.profile == "deep"
        faults = []
        if "lost-response" in self.faults:
            faults.append(Fault("lost-response"))
            cuts = [each for each in passed if each.point.kind in WIRE]
            others = self.random.sample(cuts, len(cuts) if deep else min(len(cuts), case.raced))
            faults += [Fault("lost-response", each.point) for each in cuts if each.commits or each in others]
        if "io-error" in self.faults:
            faults += self._io_errors(passed, every=deep)
        if "crash" in self.faults and case.raced:
            faults.append(Fault("crash", self.random.choice(passed).point, "caller"))
        yield from ((Step(action, fault),) for fault in faults)
        if self.power and self.sandbox.server and case.raced:
            yield Step(action), Step(RESTART, Fault("power-loss", how="all"))
            yield (Step(action, Fault("power-loss", self.random.choice(passed).point, "all")),)

    def _races(self, case: Case, before: Execution, passed: list[Passed]) -> Iterator[tuple[Step, ...]]:
        if "pause" in self.faults and case.raced:
            bench, state, timed = self.bench, before.oracle.candidates[0].state, "lease-expiry" in self.faults
            yield from races(bench.scenario, bench.model, state, case.action, passed, timed, self.random)[
                : bench.job.effort.races
            ]

    def _io_errors(self, passed: list[Passed], every: bool) -> Iterator[Fault]:
        points = [each.point for each in passed if each.point.kind in WIRE and (every or each.commits)]
        points += [each.point for each in passed if each.point.kind in ("write", "sync")]
        points = [point for point in points if not point.path.startswith(WORLD)]
        if not every:
            points = list({point[:2]: point for point in self.random.sample(points, len(points))}.values())
        for point in points:
            hows = HOWS["io-error"] if point.kind == "write" else ("EIO",)
            yield from (Fault("io-error", point, how) for how in hows if every or how != "ENOSPC")

    def _play(self, case: Case, steps: tuple[Step, ...]) -> None:
        if self.bench.out_of_time():
            self._leave(case)
        elif execution := self.bench.reach(_prefix(case), Trace((), steps).has("power-loss")):
            with self.bench.judging(execution):
                for step in steps:
                    execution.run(step)

    def _judge(self, shot: Shot, nth: int, whole: bool) -> tuple[Any, Any] | None:
        """The readbacks after the crash and after the recovery, unless the image gave a finding.

        Every image goes through the target's retry. Most are then alike, in the model and in the names and
        sizes of their files, and unless `whole` the rest of the fair schedule is run once for all of those.
        """
        execution, places = shot.before.copy(), []

        def trodden() -> bool:
            places.append((shot.case[:3], *execution.oracle.candidates, self.sandbox.outline()))
            return places[-1] in self._trodden

        shares = not whole and self.profile != "deep" and self.sandbox.adapter.keeps != "anything"
        with self.bench.judging(execution, ends=False):
            execution.suffer(shot.step, shot.image, nth)
            left = execution.view
            self.bench.end(execution, trodden if shares else lambda: False)
            self._trodden.update(places)
            return left, execution.view
        return None

    def _crash_again(self, shots: list[Shot]) -> list[Shot]:
        """The crash states of the first step of each recovery, from one image of each class."""
        self.sandbox.kill()
        again = []
        classes = {
            (shot.case, shot.step.action, self.sandbox.identity(shot.image, whole=False)): shot
            for shot in shots
        }
        for shot in classes.values():
            execution = shot.before.copy()
            if self.bench.out_of_time():
                self._leave(shot.case)
                continue
            with self.bench.judging(execution, ends=False):
                execution.suffer(shot.step, shot.image)
                if action := execution.next_recovery():
                    before, camera = execution.copy(), Camera(self.sandbox, ("crash",), False, self.random)
                    execution.run(Step(action), camera)
                    again += [
                        Shot(shot.case, before, Step(action, fault), image)
                        for fault, image in camera.images()
                    ]
        return again

    def _really(self, shot: Shot) -> tuple[Any, Any] | None:
        """What `_judge` gives, but from an empty store and by a real kill, if that kill does happen."""
        trace = shot.trace()
        self.sandbox.watch(True)
        execution = self.bench.fresh(empty=True, power=trace.has("power-loss"))
        with self.bench.judging(execution, ends=False):
            self.bench.set_up(execution, trace.setup)
            for step in trace.steps:
                execution.run(step)
            if execution.trace != trace:
                self.bench.tally.counts["kills that missed"] += 1
                return None
            left = execution.view
            self.sandbox.watch(False)
            self.bench.end(execution)
            return left, execution.view
        return None

    def _compare(self, shot: Shot, image: tuple[Any, Any], real: tuple[Any, Any]) -> None:
        # A target with threads may stand in more than one state at a point, so it gets a few tries.
        for _ in range(KILL_TRIES - 1):
            if real != image:
                real = self._really(shot) or real
        if real != image:
            side = real[0] == image[0]
            raise HarnessError(
                f"an image and a real kill disagree on {shot.case.action}, {shot.step.fault}: the image gave "
                f"{show(image[side])}; the kill gave {show(real[side])}. "
                "If the target keeps state in memory, declare Adapter(keeps='anything')"
            )
        self.bench.tally.counts["images checked"] += 1

    def _in_time(self, cases: list[Case]) -> Iterator[Case]:
        for case in cases:
            if self.bench.out_of_time():
                self._leave(case)
            else:
                yield case

    def _leave(self, case: Case) -> None:
        if case.exhaustive:
            self.bench.tally.undone.add((case.start.name, case.depth))


def _prefix(case: Case) -> Trace:
    return Trace(tuple(case.start.actions), tuple(map(Step, case.prefix)))
