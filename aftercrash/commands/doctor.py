"""`aftercrash doctor`: what this machine has, and what a run would fetch or leave out. It fetches nothing."""

from __future__ import annotations

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from typing import NamedTuple

from aftercrash import options
from aftercrash.api.adapter import Program
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.project import catalog, settings
from aftercrash.sandbox.files import seccomp
from aftercrash.sandbox.guarded import scratch_root
from aftercrash.sandbox.postgres.cluster import place_for_server, unprivileged
from aftercrash.targets import cache, environments, programs

OK, LATER, MISSING = "ok", "later", "MISSING"


class Check(NamedTuple):
    status: str
    name: str
    detail: str


def doctor() -> int:
    found = list(checks())
    width = max(len(check.name) for check in found)
    for check in found:
        print(f"{check.status:8} {check.name:{width}}  {check.detail}")
    return 3 if any(check.status == MISSING for check in found) else 0


def checks() -> Iterator[Check]:
    yield Check(OK, "Python", f"{platform.python_version()}, {sys.executable}")
    if reason := options.wrong_system():
        yield Check(MISSING, "Linux", reason)
        return
    yield uv()
    yield folder("cache", str(cache.cache_dir()), "AFTERCRASH_CACHE")
    yield folder("scratch folder", str(scratch_root()), "TMPDIR")
    if os.path.exists(f"/proc/self/task/{os.getpid()}/children"):
        yield Check(OK, "/proc children", "a target's whole process tree can be found and killed")
    else:
        yield Check(MISSING, "/proc children", "a target's processes can't be found without Linux's /proc")
    if reason := seccomp.missing():
        yield Check(MISSING, "seccomp", f"{reason}; faults at points in files and SQLite are not covered")
    else:
        yield Check(OK, "seccomp", "writes to files and SQLite can be watched")
    sources = (*catalog.own(settings.load()), *catalog.bundled())
    targets = filter(None, (catalog.load(source).adapter.target for source in sources))
    yield from map(program, dict.fromkeys(each for target in targets for each in target.programs))
    yield postgres()
    yield from_conda("libfaketime", programs.FAKETIME, "for a target that reads PostgreSQL's clock")


def uv() -> Check:
    try:
        return Check(OK, "uv", environments.uv("it does not run", "--version").split()[1])
    except (HarnessError, OSError) as error:
        return Check(MISSING, "uv", f"no target can be installed: {error}")


def folder(name: str, path: str, variable: str) -> Check:
    existing = path
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    if not (os.path.isdir(existing) and os.access(existing, os.W_OK | os.X_OK)):
        return Check(MISSING, name, f"{path} can't be written; set {variable}")
    return Check(OK, name, f"{path}, {shutil.disk_usage(existing).free / 1e9:.1f} GB free")


def program(wanted: Program) -> Check:
    if found := programs.local(wanted):
        return Check(OK, wanted.name, f"{programs.version_of(found / wanted.name)}, {found}")
    return from_conda(wanted.name, wanted.conda, f"as PATH has none from {wanted.at_least} on")


def postgres() -> Check:
    try:
        place_for_server()
        found = programs.local_postgres(**unprivileged())
    except Unavailable as error:
        return Check(MISSING, "PostgreSQL", str(error))
    if found:
        return Check(OK, "PostgreSQL", f"{programs.version_of(found / 'postgres')}, {found}")
    wanted = programs.POSTGRES
    return from_conda("PostgreSQL", wanted.conda, f"as this machine has no server from {wanted.at_least} on")


def from_conda(name: str, spec: str, why: str) -> Check:
    if programs.is_downloaded(spec):
        return Check(OK, name, f"conda-forge's {spec}, in the cache")
    return Check(LATER, name, f"conda-forge's {spec} is downloaded on first use, {why}")
