"""Programs that are not Python: from this machine if a suitable one is here, else once from conda-forge."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from glob import glob
from pathlib import Path
from typing import Any

from aftercrash.api.adapter import Program
from aftercrash.errors import Unavailable
from aftercrash.targets import cache
from aftercrash.targets.cache import Say

POSTGRES = Program("postgres", "14", "postgresql 17.*")
MIRROR = "CONDA_CHANNEL_ALIAS"
FAKETIME = "libfaketime"
FAKETIME_LIBRARY = "lib/faketime/libfaketime.so.1"

# conda-forge's PostgreSQL has its prefix built in. With a descriptor for a prefix, a copy works as well.
PREFIX_BY_DESCRIPTOR = "/proc/self/fd/9"


def find(program: Program, say: Say) -> Path:
    """The folder that holds the program."""
    return local(program) or download(program.conda, f"bin/{program.name}", say) / "bin"


def local(program: Program) -> Path | None:
    return next((each.parent for each in on_path(program.name) if suits(each, program)), None)


def local_postgres(**user: Any) -> Path | None:
    """A server's folder. `user` holds keywords of Popen for the account that must be able to run it."""
    packaged = sorted(glob("/usr/lib/postgresql/*/bin/postgres") + glob("/usr/pgsql-*/bin/postgres"))
    for found in (*on_path("postgres"), *map(Path, reversed(packaged))):
        folder = found.resolve().parent
        if all(suits(folder / name, POSTGRES, **user) for name in ("postgres", "initdb")):
            return folder
    return None


def downloaded_postgres(say: Say) -> Path:
    """The prefix of conda-forge's server."""
    return download(POSTGRES.conda, "bin/postgres", say, PREFIX_BY_DESCRIPTOR)


def from_prefix(prefix: Path, name: str) -> list[str]:
    """The command for a program of conda-forge's PostgreSQL, or of a copy of it."""
    return ["/bin/sh", "-c", 'exec "$@" 9<"$0"', str(prefix), f"{prefix}/bin/{name}"]


def faketime(say: Say) -> Path:
    """Always conda-forge's: builds differ in what they fake and in what they leave behind."""
    return download(FAKETIME, FAKETIME_LIBRARY, say) / FAKETIME_LIBRARY


def on_path(name: str) -> Iterator[Path]:
    for folder in filter(os.path.isabs, os.get_exec_path()):
        if os.path.isfile(found := os.path.join(folder, name)):
            yield Path(found)


def version_of(executable: Path, **user: Any) -> str | None:
    # With no HOME, as for a target: a version manager's shim that needs one is of no use.
    env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": os.devnull}
    with suppress(OSError, subprocess.SubprocessError):
        output = subprocess.check_output(
            [executable, "--version"], stderr=subprocess.STDOUT, env=env, cwd="/", timeout=30, **user
        )
        if found := re.search(rb"\d+(\.\d+)+", output):
            return found[0].decode()
    return None


def suits(executable: Path, program: Program, **user: Any) -> bool:
    from packaging.version import Version

    version = version_of(executable, **user)
    return version is not None and Version(version) >= Version(program.at_least)


def home_of(spec: str) -> Path:
    return cache.place("programs", spec.split()[0], spec, os.uname().machine)


def is_downloaded(spec: str) -> bool:
    return cache.facts_of(home_of(spec)) is not None


def download(spec: str, proof: str, say: Say, built_for: str | None = None) -> Path:
    """The prefix of a conda-forge package, in which the file `proof` must stand."""
    folder = home_of(spec)
    prefix = folder / "prefix"

    def build() -> dict[str, Any]:
        say(f"Downloading {spec} from conda-forge into {folder.parent}, once")
        try:
            _install(spec, prefix, folder / "downloads", built_for)
        except Exception as error:
            reason = cache.without_secrets(" ".join(str(error).split()) or type(error).__name__)
            raise Unavailable(
                f"{spec} is not on this machine, and conda-forge gave none ({MIRROR} names a mirror): {reason}"
            ) from None
        if not (prefix / proof).is_file():
            raise Unavailable(f"conda-forge's {spec} has no {proof}")
        return {"prefix": str(prefix), "size": (prefix / proof).stat().st_size}

    cache.built(
        folder, build, lambda facts: facts == {"prefix": str(prefix), "size": (prefix / proof).stat().st_size}
    )
    return prefix


def _channel() -> str:
    """As in conda, the alias is the URL or the folder that holds the channels."""
    alias = os.environ.get(MIRROR)
    if not alias:
        return "conda-forge"
    if "://" not in alias:
        alias = Path(alias).expanduser().resolve().as_uri()
    return f"{alias.rstrip('/')}/conda-forge"


def _install(spec: str, prefix: Path, downloads: Path, built_for: str | None) -> None:
    import asyncio

    import rattler

    async def fetch() -> None:
        gateway, machine = rattler.Gateway(downloads / "index"), rattler.VirtualPackage.detect()
        records = await rattler.solve([_channel()], [spec], gateway, virtual_packages=machine)
        await rattler.install(
            records,
            prefix,
            cache_dir=downloads / "packages",
            execute_link_scripts=False,
            show_progress=False,
            alternative_target_prefix=built_for,
        )

    asyncio.run(asyncio.wait_for(fetch(), cache.PATIENCE))
    # Nothing is kept, so a broken download can't be used twice.
    shutil.rmtree(downloads, ignore_errors=True)
