"""The adapter interface: how to drive one real system, and how to read its store."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from packaging.version import Version

    from aftercrash.api.store import Store


@dataclass(frozen=True)
class Program:
    """A program that the target needs: from PATH if that one is new enough, else from conda-forge."""

    name: str
    at_least: str
    conda: str
    """A conda-forge match spec, such as "nodejs 24.*"."""


@dataclass(frozen=True)
class Target:
    """The system under test, as something to install."""

    name: str
    """Its distribution's name."""
    package: str
    """The name that it is imported by."""
    pin: str | None = None
    """The release to use when none is asked for. None means the current interpreter."""
    needs: Callable[[Version], Sequence[str]] = lambda release: ()
    """Further requirements to install beside a release."""
    programs: Sequence[Program] = ()


@dataclass(frozen=True)
class Adapter:
    """A driver, which runs in the target's interpreter, and a reader, which runs in the harness.

    The driver is a class with one method for each verb. Each may be `async`, and returns JSON data free
    of random ids and real times. Three keys of a dict reply have a meaning: "error" holds a stable code,
    "detail" holds free text that is shown and never compared, and "unknown" says that the target can't
    tell what happened. The class may also have:

    - `preload(ctx)`, static: runs once, before any fork. Import the target here, but start no thread and
      open no store. A process that it starts is a fixture, and survives crashes.
    - `setup(ctx)`, static: makes the store that `Model.initial` describes, with every table it will need.
    - `__init__(self, ctx)`: starts the target as production does. It runs as part of an actor's first
      action after each start, so faults reach it too.
    - `clock(self)`: the Unix time that the target reads. A model with deadlines needs it, to check that
      the clock moved.
    - `close(self)`: lets go of the store; see `keeps`.
    """

    driver: Path | type
    """The class, or a file that holds a class named `Driver`. The file may import its neighbours."""
    read: Callable[[Store], Any]
    """Reads the store into the shape of `Model.view`. It never imports the target, and never repairs."""
    target: Target | None = None
    keeps: Literal["anything", "connections", "nothing"] = "anything"
    """What the target keeps in memory between calls, which decides how cheaply it can be restarted.

    With "anything", an actor is one process, and each crash state gets a fresh one. With "connections",
    `close` and a new driver stand for a restart. With "nothing", the store is swapped under the live target.
    Real kills check both shortcuts.
    """
    scratch: Sequence[str] = ()
    """Globs for lock and temporary files. Images that differ only in these are of one class."""
    random_names: Sequence[str] = ()
    """Regular expressions for random parts of file names, beyond UUIDs, digests and numbers."""
    outside: Sequence[str] = ()
    """Globs for files outside the store and TMPDIR that the target may write, and that hold no state."""
    database_clock: bool = False
    """The target reads PostgreSQL's clock, so that must move too."""
    env: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    """JSON data for the driver and the reader."""
    supplies: Sequence[str] = ()
    """What the adapter puts in production's place. The report repeats it."""
    patience: float = 60
    """Seconds after which a call counts as hung."""
