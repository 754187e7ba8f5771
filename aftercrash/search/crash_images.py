"""Gathers every crash state of a step from one execution.

While the target stands at a point, its store is what a kill there would leave.
"""

from __future__ import annotations

from collections.abc import Hashable
from random import Random
from typing import NamedTuple

from aftercrash.api.contract import Action
from aftercrash.execute.execution import Execution
from aftercrash.execute.faults import KINDS
from aftercrash.sandbox.image import Image
from aftercrash.sandbox.sandbox import Sandbox
from aftercrash.sandbox.stop import Stop
from aftercrash.search.cases import Case
from aftercrash.traces.trace import CRASH, FORMS, POWER_LOSS, REPLY, Fault, Point, Step, Trace


class WritePoint(NamedTuple):
    """A point that a step went through."""

    point: Point
    after: str
    durable: bool
    commits: bool = False
    """What is durable, scratch files aside, had changed by the next point."""


class CrashState(NamedTuple):
    """The execution before a step, the step's action and fault, and the store that they leave."""

    case: Case
    before: Execution
    action: Action
    fault: Fault
    image: Image

    def __str__(self) -> str:
        return f"{self.case.action}, {self.fault}"

    def trace(self) -> Trace:
        return self.before.timeline.trace.then(Step(self.action, self.fault))

    def put_back(self) -> Execution:
        """An execution that stands just after the crash."""
        execution = self.before.copy()
        execution.step(Step(self.action, self.fault), image=self.image)
        return execution


class CrashImages:
    """An observer of one step. With `whole` it keeps each distinct image, and else one of each class."""

    def __init__(self, sandbox: Sandbox, faults: tuple[str, ...], whole: bool, random: Random) -> None:
        self._sandbox, self._whole, self._random = sandbox, whole, random
        self._crashes, self._power = CRASH in faults, POWER_LOSS in faults
        self._crash_images: dict[Hashable, tuple[Fault, Image]] = {}
        self._power_images: dict[Hashable, tuple[Fault, Image]] = {}
        self._class: Hashable = None
        self._members = 0
        self.points: list[WritePoint] = []
        self.skipped = 0
        """The points that follow a change to a scratch file, and whose own images are not judged."""

    def __call__(self, stop: Stop) -> None:
        sandbox, last = self._sandbox, self.points[-1] if self.points else None
        image = None
        if last is None or last.durable or stop.point == REPLY:
            image = sandbox.capture()
            if (found := sandbox.identity(image, whole=False)) != self._class:
                self._class, self._members = found, 0
                if last:
                    self.points[-1] = last._replace(commits=True)
        crash = Fault(CRASH, stop.point, "", stop.after)
        if image or (last and last.point.kind not in ("lock", "sync")):
            self._members += 1
            if self._crashes and not self._whole and image is None:
                self.skipped += 1
            if self._whole:
                image = image or sandbox.capture()
                self._crash_images.setdefault(sandbox.identity(image, whole=True), (crash, image))
            elif self._random.randrange(self._members) == 0:
                # Any member may stand for its class, so that over many steps every state of a lock is tried.
                self._crash_images[self._class] = (crash, image or sandbox.capture())
        if self._power and KINDS[POWER_LOSS].fits(stop.point):
            for how in FORMS[POWER_LOSS]:
                left = sandbox.capture(how, stop)
                fault = Fault(POWER_LOSS, stop.point, how, stop.after)
                self._power_images.setdefault(sandbox.identity(left, self._whole), (fault, left))
        self.points.append(WritePoint(stop.point, stop.after, stop.durable))

    def taken(self) -> list[tuple[Fault, Image]]:
        crashes = self._crash_images if self._crashes else {}
        return [*crashes.values(), *(each for key, each in self._power_images.items() if key not in crashes)]


def after_reply(sandbox: Sandbox) -> list[tuple[Fault, Image]]:
    """Each distinct image that a power loss would leave now, when no step is running."""
    images: dict[Hashable, tuple[Fault, Image]] = {}
    for how in FORMS[POWER_LOSS]:
        image = sandbox.capture(how)
        images.setdefault(sandbox.identity(image, whole=False), (Fault(POWER_LOSS, how=how), image))
    return list(images.values())
