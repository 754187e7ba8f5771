"""Runs cases with no fault, and takes their images."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

from aftercrash.errors import HarnessError
from aftercrash.execute.bench import Bench
from aftercrash.execute.execution import Execution, StepRecord
from aftercrash.sandbox.files import seccomp
from aftercrash.sandbox.image import Image
from aftercrash.search.cases import Case
from aftercrash.search.crash_images import Alike, CrashImages, after_reply
from aftercrash.traces.masking import masked
from aftercrash.traces.trace import ONLY_FOR_HOLDS, Step, Trace


class Recording(NamedTuple):
    """A step that ran and passed."""

    before: Execution
    after: Execution
    images: CrashImages
    later: dict[str, Alike]
    """What a power loss would leave after the reply, by its form."""
    bare: bool
    """Nothing ran before it but its case's own prefix."""
    touched: frozenset[str]
    """The durable files and the tables that it wrote, where that was asked for."""


class Recorder:
    """A step that changed nothing leaves the target ready for the next case, which saves the way there."""

    def __init__(self, bench: Bench) -> None:
        self._bench, self._sandbox, self._counts = bench, bench.sandbox, bench.counts
        self._execution: Execution | None = None
        self._stands_at: Trace | None = None
        self._unread: tuple[Image, dict[str, Any], Any] | None = None
        self.last: StepRecord | None = None
        """Of the last case's own step, or None if a failure barred the way to it."""

    def record(
        self,
        case: Case,
        power: bool = False,
        bare: bool = False,
        only_points: bool = False,
        notes_touched: bool = False,
    ) -> Recording | None:
        """With `bare`, the target is not taken over from the last case."""
        way, self.last = case.trace_before(), None
        if bare or power or self._stands_at != way:
            self.end()
            self._execution = self._bench.reach(way, power)
        elif self._execution and self._execution.timeline.trace != way:
            self._counts.traces += 1
        if not (execution := self._execution):
            return None
        sandbox, job = self._sandbox, self._bench.job
        before, images = execution.copy(), CrashImages(sandbox, power, only_points)
        first = sandbox.capture() if notes_touched or not self._counts.changes_read_from_store else None
        record = execution.step(Step(case.action), images if sandbox.watched else None)
        self.last = record
        if record.failure:
            self.end()
        if record.failure or not record.ran:
            return None
        if job.search.observe:
            seen = masked((record.reply, record.view), job.dsn)
            self._counts.observed[case.start.name, (*case.prefix, case.action)] = seen
        if record.view != before.judge.view and case.action.actor:
            self._refuse_unseen_write(case, images)
            if first and not self._counts.changes_read_from_store:
                self._unread = (first, sandbox.memo, record.view)
        changed = execution.judge.oracle.candidates != before.judge.oracle.candidates
        self._stands_at = way.then(Step(case.action)) if changed or case.action.verb == "clock" else way
        later = after_reply(sandbox) if power else {}
        touched = self._touched_since(first) if first and notes_touched else frozenset()
        return Recording(before, execution.copy(), images, later, before.timeline.trace == way, touched)

    def end(self) -> None:
        """End the trace with its recovery."""
        execution, self._execution, self._stands_at = self._execution, None, None
        if execution:
            self._bench.end(execution)
        if self._unread:
            self._check_reader(*self._unread)
            self._unread = None

    def drop(self) -> None:
        """Leave the trace without its recovery."""
        self._execution = None
        self.end()

    def _touched_since(self, first: Image) -> frozenset[str]:
        namer, names = self._sandbox.namer, self._sandbox.capture().touched_since(first)
        return frozenset(namer.canonical(name) for name in names if not namer.is_scratch(name))

    def _refuse_unseen_write(self, case: Case, images: CrashImages) -> None:
        writes = [stop for stop in images.stops if stop.kind not in ONLY_FOR_HOLDS]
        if self._sandbox.watched and len(writes) == 1 and not seccomp.missing():
            raise HarnessError(
                f"{case.action} changed the readback with no write in the watched folder or database. "
                "Keep the store under ctx.store or at ctx.dsn, and write it from the driver's processes"
            )

    def _check_reader(self, before: Image, memo: dict[str, Any], view: Any) -> None:
        """A reader that shows the driver's memo would show a step's effect even in the store from before it."""
        echoed = False
        if memo != before.memo:
            self._sandbox.restore(before._replace(memo=memo))
            with suppress(Exception):
                echoed = self._sandbox.read() == view
        if echoed:
            self._counts.changes_read_from_memo += 1
        else:
            self._counts.changes_read_from_store += 1
