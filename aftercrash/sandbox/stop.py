"""A target that stands at a point, whether in a system call or on the wire."""

from __future__ import annotations

from collections.abc import Collection

from aftercrash.sandbox.call import Call
from aftercrash.traces.trace import REPLY, Point


class Stop:
    """The operation has not happened yet. It goes on when the harness looks away, unless it is `taken`."""

    call: Call | None = None
    """The call that it belongs to."""
    point: Point = REPLY
    after = ""
    """The class of the point: its call's last durable change before it."""
    durable = False
    """The operation changes more than a lock or a scratch file."""
    taken = False

    def __init__(self, kind: str = "reply", path: str = "") -> None:
        self.kind, self.path = kind, path

    def join(self, call: Call) -> None:
        """Become the next point of a call."""
        self.call, self.after = call, call.last_change
        if self.kind != REPLY.kind:
            self.point = call.next_point(self.kind, self.path)
        if self.durable:
            call.last_change = f"{self.kind} {self.path}"

    def go(self) -> None:
        """Let the operation happen."""

    def is_made_by(self, pids: Collection[int]) -> bool:
        return False
