"""A job's model and sandbox, ready to run traces."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from aftercrash.api.contract import Model
from aftercrash.api.older_release import as_declared
from aftercrash.errors import HarnessError
from aftercrash.execute.counts import Counts
from aftercrash.execute.execution import Execution
from aftercrash.execute.job import Job
from aftercrash.sandbox.image import Image
from aftercrash.sandbox.sandbox import Sandbox
from aftercrash.traces.digest import digest
from aftercrash.traces.failure import HANGS, IDLE, Key, Sighting, Violated
from aftercrash.traces.trace import LEASE_EXPIRY, Trace

if TYPE_CHECKING:
    from aftercrash.sandbox.postgres.server import Server

CLOCK_PROBE = 100_000
STALL, SLOWER = 4.5, 30
"""A failing call that takes this many seconds, and this many times the usual step, has waited out a time-out."""
MEMORY_TRIES = 8
KEEPS_ADVICE = "If the target keeps state in memory, declare Adapter(keeps='anything')"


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
        self.counts, self.deadline, self._began = Counts(), deadline, time.monotonic()
        self.known: Collection[Key] = ()
        """The failures that are on record, which never end a search."""
        self._snapshots: dict[Trace, tuple[Execution, Image]] = {}

    def past_deadline(self) -> bool:
        return time.time() > self.deadline

    def must_stop(self) -> bool:
        """Whether a search has to leave its next case. If so, the unit is counted as cut short."""
        if self.past_deadline() or self.counts.is_stalled():
            self.counts.units_cut_short = 1
        return self.counts.units_cut_short > 0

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
        execution = Execution(self.job, self.model, self.sandbox, self.counts)
        try:
            execution.judge.read_back(IDLE, "setup", [])
        except Violated as violated:
            raise HarnessError(
                "after the driver's setup, the reader and Model.view(Model.initial()) disagree: "
                f"expected {violated.failure.expected}; got {violated.failure.got}"
            ) from None
        return execution

    def reach(self, trace: Trace, power: bool = False) -> Execution | None:
        """An execution at the end of a fault-free trace, by way of snapshots if there can be any.

        Returns None if the trace fails, and notes the failure.
        """
        snapshots = self.sandbox.memory.allows_snapshots and not power
        if snapshots and trace in self._snapshots:
            saved, image = self._snapshots[trace]
            self.sandbox.restore(image)
            restored = saved.copy()
            restored.timeline.shortcut = True
            return restored
        if snapshots and trace.steps:
            if not (execution := self.reach(Trace(trace.setup, trace.steps[:-1]))):
                return None
            execution.step(trace.steps[-1])
        else:
            execution = self.fresh(power=power)
            execution.play(trace)
        if execution.failure:
            self.end(execution)
            return None
        if snapshots:
            self._snapshots[trace] = (execution.copy(), self.sandbox.capture())
        return execution

    def end(self, execution: Execution, is_explored: Callable[[], bool] = lambda: False) -> None:
        """Run a search's trace through its recovery, unless it has failed already, and count it."""
        left = execution.judge.view
        execution.recover(is_explored)
        self.counts.traces += 1
        if sighting := execution.sighting():
            self._note(sighting, execution.last.seconds if execution.last else 0)
        elif execution.crash_state:
            self.counts.crash_states.add(execution.crash_state)
            self.counts.outcomes.add(digest(left))

    def refuse_stale_memory(self, fails: Callable[[], bool], what: str) -> None:
        """Raise if a shortcut fails each time in processes that have run it before, and never in new ones."""
        if not self.sandbox.memory.reuses_processes:
            return
        for _ in range(MEMORY_TRIES):
            self.sandbox.kill()
            if fails() or not fails():
                return
        raise HarnessError(
            f"{what} fails when the store is put back under a running target, and not after a real restart. "
            + KEEPS_ADVICE
        )

    def _note(self, sighting: Sighting, seconds: float) -> None:
        counts = self.counts
        counts.traces_cut_short += 1
        if counts.sight(sighting):
            self._tell(sighting)
        if self.job.search.observe or sighting.failure.key() in self.known:
            counts.failed.setdefault(sighting.route(), sighting)
        if sighting.failure.key() in self.known:
            return
        usual = (time.monotonic() - self._began - seconds) / max(1, counts.steps)
        if sighting.failure.wrong == HANGS:
            counts.hangs += 1
        elif seconds > max(STALL, SLOWER * usual):
            counts.stalls += 1

    def _check_clock(self) -> None:
        """Time passes after each crash too, so this holds whichever faults are on."""
        sandbox, kind = self.sandbox, type(as_declared(self.model))
        has_deadlines = LEASE_EXPIRY in self.job.faults or kind.deadlines is not Model.deadlines
        if "clock" not in sandbox.host.verbs:
            if has_deadlines and not (sandbox.server and sandbox.adapter.database_clock):
                raise HarnessError(
                    "deadlines and lease-expiry need the target to read ctx.now(); write `def clock(self)` in "
                    "the driver, returning the Unix time that the target reads"
                )
        elif has_deadlines or kind.elapse is not Model.elapse:
            for _ in range(2):
                sandbox.set_clock(sandbox.now + CLOCK_PROBE)
                read = sandbox.ask("clock")
                if not isinstance(read, int | float) or abs(read - sandbox.now) > 2:
                    raise HarnessError(
                        f"the target's clock did not move: it reads {read}, and ctx.now() is {sandbox.now}"
                    )
