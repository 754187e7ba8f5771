"""Gathers every crash state of a step from one execution.

While the target stands at a point, its store is what a kill there would leave.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from aftercrash.api.contract import Action
from aftercrash.execute.execution import Execution
from aftercrash.execute.faults import KINDS
from aftercrash.sandbox.image import NEEDED, Image
from aftercrash.sandbox.sandbox import Sandbox
from aftercrash.sandbox.stop import Stop
from aftercrash.traces.trace import CHANGE_NOTHING, CRASH, FORMS, POWER_LOSS, REPLY, Fault, Step, Trace


class Left(NamedTuple):
    """What a fault would leave."""

    fault: Fault
    image: Image


class Alike(NamedTuple):
    """The images of a step that recovery can't tell apart. They differ only in what SQLite repairs by itself."""

    members: list[Left]
    group: Hashable
    """Equal for those that differ only in scratch files."""
    nth: int
    """How many others came before it since the step's last durable change."""
    needs_repair: bool = False


class CrashState(NamedTuple):
    """The execution before a step, the step's action and fault, and the store that they leave."""

    before: Execution
    action: Action
    left: Left
    alike: Alike

    def __str__(self) -> str:
        return f"{self.action}, {self.left.fault}"

    def trace(self) -> Trace:
        return self.before.timeline.trace.then(Step(self.action, self.left.fault))

    def put_back(self) -> Execution:
        """An execution that stands just after the crash."""
        execution = self.before.copy()
        execution.step(Step(self.action, self.left.fault), image=self.left.image)
        return execution


class CrashImages:
    """An observer of one step."""

    def __init__(self, sandbox: Sandbox, power: bool = False, only_points: bool = False) -> None:
        self._sandbox, self._power, self._only_points = sandbox, power, only_points
        self._first: dict[Hashable, Left] = {}
        self._alike: dict[Hashable, Alike] = {}
        self._last: Hashable = None
        self.stops: list[Stop] = []
        self.images: dict[Fault, Hashable] = {}
        """For each fault, less its `after`, the identity of its image."""

    def __call__(self, stop: Stop) -> None:
        may_differ = not self.stops or self.stops[-1].kind not in CHANGE_NOTHING or stop.point == REPLY
        self.stops.append(stop)
        if self._only_points:
            return
        if may_differ:
            self._last = self._keep(Fault(CRASH, stop.point, "", stop.after), self._sandbox.capture())
        self.images[Fault(CRASH, stop.point)] = self._last
        if self._power and KINDS[POWER_LOSS].fits(stop.point):
            for how in FORMS[POWER_LOSS]:
                fault = Fault(POWER_LOSS, stop.point, how, stop.after)
                self.images[fault._replace(after="")] = self._keep(fault, self._sandbox.capture(how, stop))

    def changed_anything(self) -> bool:
        return len(self._first) > 1

    def distinct(self) -> list[Alike]:
        """In the order of the step. Call it once the step is over."""
        return list({id(each): each for each in self._grouped().values()}.values())

    def of(self, fault: Fault) -> tuple[Left, Alike] | None:
        """What a fault would leave, unless the step did not pass its point."""
        if (identity := self.images.get(fault._replace(after=""))) is None:
            return None
        return self._first[identity], self._grouped()[identity]

    def _keep(self, fault: Fault, image: Image) -> Hashable:
        identity = image.identity()
        first = self._first.setdefault(identity, Left(fault, image))
        if fault.kind == CRASH and first.fault.kind != CRASH:
            # What a plain crash can leave is blamed on no power loss.
            self._first[identity] = Left(fault, image)
        return identity

    def _grouped(self) -> dict[Hashable, Alike]:
        if len(self._alike) < len(self._first):
            sandbox, before = self._sandbox, Counter[Hashable]()
            by_content: dict[Hashable, Alike] = {}
            for identity, left in sorted(self._first.items(), key=lambda item: item[1].fault.kind != CRASH):
                seen = left.image.as_sqlite_sees_it(sandbox.copies)
                if (content := seen.identity()) not in by_content:
                    place = left.fault._replace(at=REPLY)
                    needs_repair = any(entry.content == NEEDED for entry in seen.leftovers.values())
                    group = seen.class_of(sandbox.namer.is_scratch)
                    by_content[content] = Alike([], group, before[place], needs_repair)
                    before[place] += 1
                alike = self._alike[identity] = by_content[content]
                if not alike.members or alike.members[0].fault.kind == left.fault.kind:
                    alike.members.append(left)
        return self._alike


def after_reply(sandbox: Sandbox) -> dict[str, Alike]:
    """By its form, each distinct image that a power loss would leave now, when no step is running."""
    images: dict[Hashable, tuple[str, Alike]] = {}
    for how in FORMS[POWER_LOSS]:
        image = sandbox.capture(how)
        group = image.class_of(sandbox.namer.is_scratch)
        images.setdefault(group, (how, Alike([Left(Fault(POWER_LOSS, how=how), image)], group, 0)))
    return dict(images.values())
