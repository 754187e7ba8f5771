"""Makes an operation go wrong while its process lives on."""

from __future__ import annotations

import errno

from aftercrash.sandbox.files.seccomp import FileStop
from aftercrash.sandbox.points import WORLD
from aftercrash.sandbox.postgres.proxy import WireStop
from aftercrash.sandbox.stop import Stop
from aftercrash.traces.trace import Fault


def disturb(stop: Stop, fault: Fault) -> bool:
    """Returns whether that could be done at this point."""
    if isinstance(stop, WireStop) and fault.kind == "lost-response":
        stop.cut()
    elif isinstance(stop, WireStop) and fault.kind == "io-error":
        stop.drop()
    elif isinstance(stop, FileStop) and fault.kind == "io-error" and not stop.path.startswith(WORLD):
        if fault.how == "short":
            return stop.write_half()
        stop.fail(getattr(errno, fault.how))
    return stop.taken
