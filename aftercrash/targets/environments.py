"""Python environments and wheels, built with uv and kept in the cache."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from packaging.version import Version

from aftercrash.api.adapter import Target
from aftercrash.errors import HarnessError
from aftercrash.targets import cache, files, git
from aftercrash.targets.cache import Say

PROBE = """
import importlib.metadata as metadata, importlib.util, json, sys
name, package, *first = sys.argv[1:]
sys.path[:0] = first
try:
    found = importlib.util.find_spec(package)
except ImportError:
    found = None
where = found and next(iter(found.submodule_search_locations or [found.origin]))
print(json.dumps([where, next((each.version for each in metadata.distributions(name=name)), "")]))
"""


class Copy(NamedTuple):
    """One copy of the target's package, and an interpreter that imports it."""

    python: str
    package_dir: str
    version: str
    digest: str
    sys_path: tuple[str, ...] = ()
    beside: str = ""


def uv(failure: str, *args: str | Path, stdin: str = "") -> str:
    from uv import find_uv_bin

    defaults = {"UV_SYSTEM_CERTS": "1"}
    if (index := os.environ.get("PIP_INDEX_URL")) and "UV_INDEX_URL" not in os.environ:
        defaults["UV_DEFAULT_INDEX"] = index
    # A quiet build would not say why it failed.
    quietly = "--no-progress" if args[0] == "build" else "--quiet"
    # With the root for a project, the settings of the one that we stand in don't bend the target.
    command = [find_uv_bin(), "--color=never", "--project=/", quietly, *args]
    return cache.run(failure, command, env=defaults | dict(os.environ), input=stdin)


def probe(python: str, target: Target, first: Sequence[str] = ()) -> tuple[Path | None, str]:
    """Where an interpreter finds the package, and the version that it has on record."""
    failure = f"{python} is not a working Python interpreter"
    answer = cache.run(failure, [python, "-IB", "-c", PROBE, target.name, target.package, *first], timeout=60)
    try:
        where, version = json.loads(answer.splitlines()[-1])
    except (ValueError, IndexError):
        raise HarnessError(failure) from None
    return Path(where).resolve() if where else None, version


def newest(requirement: str) -> str:
    """The release that a loose requirement means today."""
    options = ("--no-deps", "--no-header", "--no-annotate", "--python", sys.executable)
    pinned = uv(f"could not find {requirement}", "pip", "compile", *options, "-", stdin=requirement)
    if "==" not in pinned:
        raise HarnessError(f"{requirement} selects no release for this Python")
    return pinned.split("==")[1].split()[0]


def environment(target: Target, requirement: str, version: str, say: Say, content: str = "") -> Copy:
    """An environment for something that can't change: an exact release, or a wheel with this `content`."""
    needs = list(target.needs(Version(version)))
    key = (content or requirement, needs, target.package, os.path.realpath(sys.executable), sys.version)
    folder = cache.place("environments", f"{target.name}-{version}", *key)
    python = str(folder / "venv/bin/python")

    def build() -> dict[str, Any]:
        say(f"Installing {target.name} {version} into the cache")
        failure = f"could not install {requirement}"
        uv(failure, "venv", "--no-project", "--python", sys.executable, folder / "venv")
        # Copied, since an edit made through a link would spoil uv's own cache.
        options = ("--python", python, "--compile-bytecode", "--link-mode=copy")
        uv(failure, "pip", "install", *options, "--", requirement, *needs)
        package, installed = probe(python, target)
        if package is None or not package.is_relative_to(folder):
            raise HarnessError(f"{requirement} holds no package named {target.package}")
        return fingerprint(package) | {"version": files.as_version(installed) or version, "all": contents()}

    def contents() -> list[str]:
        return sorted(each.name for each in folder.glob("venv/lib/*/site-packages/[!_]*"))

    def sound(facts: dict[str, Any]) -> bool:
        return os.path.exists(python) and set(facts["all"]) <= set(contents()) and untouched(folder, facts)

    facts = cache.built(folder, build, sound)
    return Copy(python, facts["package"], facts["version"], facts["digest"])


def overlay(target: Target, package: Path, version: str, base: Copy) -> Copy:
    """A compiled copy of a package, to be imported ahead of the one in `base`, whose dependencies it uses."""
    key = (files.digest(package), target.package, base.python)
    folder = cache.place("copies", f"{target.name}-{version}", *key)
    site = folder / "site"

    def build() -> dict[str, Any]:
        home = files.home_for(package, target, site)
        files.copy(package, home)
        if files.digest(home) != key[0]:
            raise HarnessError(f"{package} changed while it was being copied")
        if base.package_dir:
            files.borrow_bytecode(home, Path(base.package_dir))
        # A module that doesn't compile matters only if it is imported, and says so itself then.
        with suppress(HarnessError):
            cache.run("", [base.python, "-I", "-m", "compileall", "-qq", site])
        # Without this, importlib.metadata would answer with the version of the copy in `base`.
        record = site / f"{target.name.replace('-', '_')}-{version}.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {target.name}\nVersion: {version}\n")
        return fingerprint(home)

    facts = cache.built(folder, build, lambda facts: untouched(folder, facts))
    return Copy(base.python, facts["package"], version, facts["digest"], (str(site),))


def wheel_of(source: Path, shown: str, say: Say) -> Path:
    """Build a source archive, or a copy of a project folder: builds write into the folder that they read."""
    key = (files.digest(source, project=True), git.description(source), sys.version)
    folder = cache.place("wheels", "wheel", *key)

    def build() -> dict[str, Any]:
        say(f"Building {shown}")
        copy = folder / "source" / source.name
        copy.parent.mkdir()
        git.lend_history(source, copy)
        files.copy(source, copy, project=True)
        uv(f"could not build {shown}", "build", "--wheel", "--python", sys.executable, "-o", folder, copy)
        shutil.rmtree(copy.parent)
        (wheel,) = folder.glob("*.whl")
        return fingerprint(wheel)

    return Path(cache.built(folder, build, lambda facts: untouched(folder, facts))["package"])


def fingerprint(package: Path) -> dict[str, Any]:
    return {"package": str(package), "digest": files.digest(package), "stamp": files.stamp(package)}


def untouched(folder: Path, facts: dict[str, Any]) -> bool:
    """Whether a cached package is still what was put there. A cache that was moved is built again."""
    package = Path(facts["package"])
    if not package.is_relative_to(folder):
        return False
    return bool(facts["stamp"] == files.stamp(package) or facts["digest"] == files.digest(package))
