"""What the options mean that the command line and the pytest plugin share."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from aftercrash.api.scenario import FAULTS, PROFILES
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.project.settings import Settings

if TYPE_CHECKING:
    from aftercrash.execute.job import Search


def search(
    settings: Settings,
    profile: str | None,
    kind: str | None = None,
    faults: str | None = None,
    seed: int = 1,
    budget: float | None = None,
    shard: str = "1/1",
    records: bool = True,
) -> Search:
    from aftercrash.execute.job import Search

    profile = str(profile or settings.profile)
    if profile not in PROFILES:
        raise HarnessError(f"the profile is {profile!r}; write one of {', '.join(PROFILES)}")
    names = None if faults is None else tuple(dict.fromkeys(faults.replace(",", " ").split()))
    if names == ("none",):
        names = ()
    elif names is not None and (not names or set(names) - set(FAULTS)):
        raise HarnessError(f"--faults {faults!r}: write `none`, or names out of {', '.join(FAULTS)}")
    index, _, count = shard.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise HarnessError(f"--shard {shard!r}: write I/N with I from 1 to N, such as 2/4")
    kinds = (str(kind),) if kind else Search.kinds
    return Search(profile, kinds, names, seed, budget, (int(index), int(count)), records=records)


def workers(given: int | None) -> int:
    return given or len(os.sched_getaffinity(0))


def wrong_system() -> str | None:
    """Why no target can run on this operating system, if none can."""
    if sys.platform == "linux":
        return None
    container = "docker run -it -v .:/work -w /work python:3.12 bash"
    return f"running a target needs Linux; start a container with `{container}`, and install aftercrash there"


@contextmanager
def machine(postgres: str | None, image: str | None) -> Iterator[str | None]:
    """Make ready for real targets, and yield the DSN of the shared database server if there is one."""
    if reason := wrong_system():
        raise Unavailable(reason)
    from aftercrash.run.workers import say
    from aftercrash.sandbox.guarded import clear_abandoned

    clear_abandoned()
    if postgres is None and image is None:
        yield None
        return
    from aftercrash.sandbox.postgres.server import shared_server

    with shared_server(postgres, image, say) as dsn:
        yield dsn
