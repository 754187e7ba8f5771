"""A job's model and sandbox, ready to run traces."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from aftercrash.api.contract import Action
from aftercrash.errors import HarnessError
from aftercrash.execute.execution import Execution
from aftercrash.execute.job import Job
from aftercrash.execute.tally import Tally, digest
from aftercrash.sandbox.sandbox import Image, Sandbox
from aftercrash.traces.failure import IDLE, Sighting, Violated
from aftercrash.traces.trace import Step, Trace

if TYPE_CHECKING:
    from aftercrash.sandbox.postgres.server import Server

CLOCK_PROBE = 100_000
STALL = 4.5
"""A failing step that takes this many seconds, and far longer than is usual, has waited out a time-out."""


class Bench:
    def __init__(self, job: Job, server: Server | None, tell: Callable[[Sighting], None]) -> None:
        """`tell` hears of each failure at once, so that an interrupted unit loses none."""
        self._tell = tell
        self.sandbox = Sandbox(job.scenario.adapter, job.installed, job.backend, server)
        self.close = self.sandbox.close
        self._base: Image | None = None
        self.begin(job)

    def begin(self, job: Job, deadline: float = math.inf) -> None:
        """Start a unit of work. Nothing but warmth is carried over, so no result depends on the order of units."""
        self.job, self.scenario, self.model = job, job.scenario, job.model
        self.tally, self.deadline, self._began = Tally(), deadline, time.monotonic()
        self.excused: Collection[object] = ()
        """The keys of known failures, which never end a search."""
        self._snapshots: dict[Trace, tuple[Execution, Image]] = {}

    def past_deadline(self) -> bool:
        return time.time() > self.deadline

    def out_of_time(self) -> bool:
        # After a hang or a stall, each further case could cost as much again.
        late = self.past_deadline() or self.tally.counts["hangs"] > 0
        self.tally.counts["units cut short"] |= late
        return late

    def fresh(self, empty: bool = False, power: bool = False) -> Execution:
        """An execution before its set-up actions. With `empty`, no snapshot is used to get there."""
        if self._base and not empty:
            self.sandbox.restore(self._base)
        else:
            self.sandbox.empty()
        if not self._base:
            self._base = self.sandbox.capture()
            self._check_clock()
            self.sandbox.restore(self._base)
        self.sandbox.follow_syncs(power)
        execution = Execution(self)
        try:
            execution.read_back(IDLE, "setup")
        except Violated as violated:
            raise HarnessError(
                "after the driver's setup, the reader and Model.view(Model.initial()) disagree: "
                f"expected {violated.failure.expected}; got {violated.failure.got}"
            ) from None
        return execution

    def reach(self, trace: Trace, power: bool = False) -> Execution | None:
        """An execution at the end of a fault-free trace, from the longest snapshot on the way if there can be one."""
        reusable = self.scenario.adapter.keeps == "nothing" and not power
        done = len(trace.steps)
        while done >= 0 and not (reusable and Trace(trace.setup, trace.steps[:done]) in self._snapshots):
            done -= 1
        if done >= 0:
            saved, image = self._snapshots[Trace(trace.setup, trace.steps[:done])]
            self.sandbox.restore(image)
            execution = saved.copy()
            execution.shortcut = True
        else:
            execution = self.fresh(power=power)
        with self.judging(execution, ends=False):
            for index in range(done, len(trace.steps)):
                if index < 0:
                    self.set_up(execution, trace.setup)
                else:
                    execution.run(trace.steps[index])
                if reusable:
                    key = Trace(trace.setup, trace.steps[: index + 1])
                    self._snapshots[key] = (execution.copy(), self.sandbox.capture())
            return execution
        return None

    def set_up(self, execution: Execution, actions: tuple[Action, ...]) -> None:
        for action in actions:
            execution.run(Step(action))
        execution.phase = "step"

    @contextmanager
    def judging(self, execution: Execution, ends: bool = True) -> Iterator[None]:
        """Run steps, then the recovery if the trace `ends`. A violation is noted, and ends the block."""
        try:
            yield
            if ends:
                self.end(execution)
        except Violated as violated:
            if self.tally.sight(sighting := execution.sighting(violated.failure)):
                self._tell(sighting)
            if self.job.search.observe:
                self.tally.failed.setdefault(sighting.route(), sighting)
            self.tally.counts.update(["traces", "traces cut short"])
            usual = (execution.step_began - self._began) / max(1, self.tally.counts["steps"])
            stalled = time.monotonic() - execution.step_began > max(STALL, 30 * usual)
            if violated.failure.key() not in self.excused:
                self.tally.counts["hangs"] += stalled or violated.failure.wrong == ("hangs",)

    def end(self, execution: Execution, trodden: Callable[[], bool] = lambda: False) -> None:
        left = execution.view
        execution.finish(trodden)
        self.tally.counts["traces"] += 1
        if execution.crash_state:
            self.tally.crash_states.add(execution.crash_state)
            self.tally.outcomes.add(digest(left))

    def _check_clock(self) -> None:
        sandbox = self.sandbox
        if "lease-expiry" not in self.job.faults or (
            sandbox.adapter.database_clock and "clock" not in sandbox.host.verbs
        ):
            return
        if "clock" not in sandbox.host.verbs:
            raise HarnessError(
                "lease-expiry needs the target to read ctx.now(); write `def clock(self)` in the driver, "
                "returning the Unix time that the target reads"
            )
        for _ in range(2):
            sandbox.set_clock(sandbox.now + CLOCK_PROBE)
            read = sandbox.ask("clock")
            if not isinstance(read, int | float) or abs(read - sandbox.now) > 2:
                raise HarnessError(
                    f"the target's clock did not move: it reads {read}, and ctx.now() is {sandbox.now}"
                )
