"""The faults at points. Each knows its forms, the points that it fits, and how to inject itself."""

from __future__ import annotations

import errno
from abc import ABC, abstractmethod
from collections.abc import Iterable
from enum import Enum, auto

from aftercrash.sandbox.files.seccomp import FileStop
from aftercrash.sandbox.points import WORLD
from aftercrash.sandbox.postgres.proxy import WireStop
from aftercrash.sandbox.sandbox import Sandbox
from aftercrash.sandbox.stop import Stop
from aftercrash.traces import trace
from aftercrash.traces.trace import CALLER_ONLY, FORMS, ONLY_FOR_HOLDS, REPLY, SHORT_WRITE, Fault, Point


class Effect(Enum):
    """What a fault did to its call."""

    NONE = auto()
    DISTURBED = auto()
    """One operation went wrong, and the call goes on."""
    UNHEARD = auto()
    HELD = auto()
    CALLER_DIED = auto()
    ORPHANED = auto()
    """The caller died, and a helper of the target may still finish its work."""
    ALL_DIED = auto()


class FaultKind(ABC):
    name: str

    def forms(self, point: Point) -> tuple[str, ...]:
        """The forms that it can take at a point that it fits."""
        return FORMS[self.name]

    def at(self, point: Point) -> list[Fault]:
        """Each fault of this kind that is worth trying at a point."""
        return [Fault(self.name, point, how) for how in self.forms(point)] if self.fits(point) else []

    @abstractmethod
    def fits(self, point: Point) -> bool:
        """Whether a search should try it at a point. A trace may name any point."""

    @abstractmethod
    def inject(self, sandbox: Sandbox, stop: Stop, how: str) -> Effect:
        """Really do it, to a target that stands at a point."""


class Crash(FaultKind):
    name = trace.CRASH

    def fits(self, point: Point) -> bool:
        return point.kind not in ONLY_FOR_HOLDS

    def inject(self, sandbox: Sandbox, stop: Stop, how: str) -> Effect:
        if how == CALLER_ONLY and stop.call:
            return Effect.ORPHANED if sandbox.kill_caller(stop.call, stop) else Effect.CALLER_DIED
        sandbox.kill()
        return Effect.ALL_DIED


class PowerLoss(FaultKind):
    name = trace.POWER_LOSS

    def fits(self, point: Point) -> bool:
        return point.kind not in ONLY_FOR_HOLDS

    def inject(self, sandbox: Sandbox, stop: Stop, how: str) -> Effect:
        left, followed = sandbox.capture(how, stop), sandbox.disk is not None
        sandbox.kill()
        if sandbox.server:
            sandbox.server.crash()
        sandbox.restore(left._replace(rows=None))
        sandbox.follow_syncs(followed)
        return Effect.ALL_DIED


class LostResponse(FaultKind):
    name = trace.LOST_RESPONSE

    def fits(self, point: Point) -> bool:
        return point == REPLY or point.on_wire

    def inject(self, sandbox: Sandbox, stop: Stop, how: str) -> Effect:
        if isinstance(stop, WireStop):
            stop.cut()
            return Effect.DISTURBED
        return Effect.UNHEARD if stop.point == REPLY else Effect.NONE


class IoError(FaultKind):
    name = trace.IO_ERROR

    def forms(self, point: Point) -> tuple[str, ...]:
        return super().forms(point) if point.kind == "write" else ("EIO",)

    def fits(self, point: Point) -> bool:
        return point.on_wire or (point.kind in ("write", "sync") and not point.path.startswith(WORLD))

    def inject(self, sandbox: Sandbox, stop: Stop, how: str) -> Effect:
        if isinstance(stop, WireStop):
            stop.drop()
        elif not isinstance(stop, FileStop) or stop.path.startswith(WORLD):
            return Effect.NONE
        elif how != SHORT_WRITE:
            stop.fail(getattr(errno, how))
        elif not stop.half():
            stop.fail(errno.ENOSPC)
        elif stop.call and stop.write_half():
            stop.call.full_file = stop.file
        else:
            return Effect.NONE
        return Effect.DISTURBED


class Pause(FaultKind):
    name = trace.PAUSE

    def fits(self, point: Point) -> bool:
        return point != REPLY

    def inject(self, sandbox: Sandbox, stop: Stop, how: str) -> Effect:
        stop.taken = True
        return Effect.HELD


KINDS = {each.name: each for each in (Crash(), Pause(), LostResponse(), PowerLoss(), IoError())}


def faults_at(kind: str, points: Iterable[Point]) -> list[Fault]:
    return [fault for point in points for fault in KINDS[kind].at(point)]
