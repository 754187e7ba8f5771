"""A target that stands at a point, whether in a system call or on the wire."""

from __future__ import annotations

from aftercrash.traces.trace import REPLY, Point


class Stop:
    """The operation has not happened yet. It goes on when the harness looks away, unless it is `taken`."""

    point: Point = REPLY
    after = ""
    """The class of the point: the step's last durable change before it."""
    durable = False
    """The operation changes more than a lock or a scratch file."""
    taken = False

    def __init__(self, kind: str = "reply", path: str = "") -> None:
        self.kind, self.path = kind, path

    def go(self) -> None:
        """Let the operation happen."""
