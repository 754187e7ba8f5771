"""What a driver is told about its surroundings."""

from __future__ import annotations

import copyreg
import datetime
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

EPOCH = 2_000_000_000
"""The Unix time at which each trace starts. It is far from today, so a clock that was missed stands out."""


@dataclass
class Context:
    backend: str
    release: str
    store: Path
    """The folder for everything that the target stores. Every write in it is a point."""
    world: Path
    """A folder for fixtures that stand for the outside world, such as a payment ledger.

    Its writes are points for `crash` and `pause`, but it never fails or loses data.
    """
    dsn: str
    """The target's PostgreSQL database as a URL, or "" on other backends."""
    clock: Path
    """A file with the present Unix time in whole seconds. It moves only when the trace says so."""
    cache: Path
    """A folder that outlives the run, for compile caches."""
    harness_python: str
    """The harness's own interpreter, for a fixture that needs psycopg."""
    options: dict[str, Any]
    """`Adapter.options`."""
    actor: str = ""
    """Whose action is running."""
    memo: dict[str, Any] = field(default_factory=dict)
    """JSON notes, such as the target's id for each label. What a finished call leaves here survives crashes."""
    epoch: int = EPOCH

    def __post_init__(self) -> None:
        self.broken: Exception | None = None
        """The first failure inside `fixture`."""

    def now(self) -> int:
        return int(self.clock.read_bytes())

    @contextmanager
    def fixture(self, name: str) -> Iterator[None]:
        """Mark a block as the adapter's own work, such as starting a helper process or talking to one.

        If the block raises, the verdict is `error`. That holds after a fault, on any thread, and even if the
        target or the driver catches the exception.
        """
        try:
            yield
        except Exception as error:
            if self.broken is None:
                broken = RuntimeError(f"the adapter broke, in {name}: {type(error).__name__}: {error}")
                self.broken = broken.with_traceback(error.__traceback__)
            raise

    def follow_clock(
        self, clock: Literal["datetime", "time", "asyncio"], read: Callable[[float], float] | None = None
    ) -> None:
        """Make one of Python's clocks move with the trace, in this process and its forks. Call it in `preload`.

        "datetime" is `datetime.now` and `utcnow`, and "time" is `time.time` and `time_ns`. Both then tell `now()`,
        also in modules that have imported them already. "asyncio" is the clock of an event loop's timers, which
        keeps running, and jumps when the trace's does. With `read`, the clock tells `read(real reading)` instead.
        """
        if clock == "datetime":
            _patch_datetime(read or (lambda real: self.now()))
        elif clock == "time":
            _patch_time(read or (lambda real: self.now()))
        elif clock == "asyncio":
            _patch_asyncio(read or (lambda real: real + self.now() - self.epoch))
        else:
            raise ValueError(f'there is no clock {clock!r}; write "datetime", "time" or "asyncio"')


def _patch_datetime(read: Callable[[float], float]) -> None:
    real = datetime.datetime

    class StandsIn(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return type.__instancecheck__(real if cls is stand_in else cls, instance)

    def now(tz: datetime.tzinfo | None = None) -> datetime.datetime:
        return real.fromtimestamp(read(real.now().timestamp()), tz)

    def utcnow() -> datetime.datetime:
        return now(datetime.timezone.utc).replace(tzinfo=None)  # noqa: UP017 (a target's Python may be older)

    members = {"now": staticmethod(now), "utcnow": staticmethod(utcnow), "__module__": "datetime"}
    stand_in: Any = StandsIn("datetime", (real,), members)
    # Pickle looks a class up by its name, which now leads to the stand-in.
    copyreg.pickle(real, lambda moment: (stand_in, tuple(moment.__reduce_ex__(4)[1])))
    _replace_everywhere(real, stand_in)


def _patch_time(read: Callable[[float], float]) -> None:
    real = time.time
    # Like the built-in functions, a static method gets no `self` when a class keeps it as an attribute.
    _replace_everywhere(time.time, staticmethod(lambda: float(read(real()))))
    _replace_everywhere(time.time_ns, staticmethod(lambda: int(read(real()) * 1_000_000_000)))


def _patch_asyncio(read: Callable[[float], float]) -> None:
    # Every driver loads this file, and few need asyncio.
    from asyncio import BaseEventLoop

    real = BaseEventLoop.time
    setattr(BaseEventLoop, "time", lambda loop: read(real(loop)))  # noqa: B010


def _replace_everywhere(old: object, new: object) -> None:
    """Rebind each module's name for `old`, since `from time import time` makes a name of its own."""
    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        for name in [name for name, value in names.items() if value is old]:
            setattr(module, name, new)
