"""From a `--target` SPEC to an interpreter that imports exactly that copy of the target."""

from __future__ import annotations

import json
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from aftercrash.api.adapter import Target
from aftercrash.errors import HarnessError
from aftercrash.targets import environments, files, programs, specs
from aftercrash.targets.cache import Say, without_secrets

if TYPE_CHECKING:
    from aftercrash.api.scenario import Mutant


@dataclass(frozen=True)
class Installed:
    name: str
    package: str
    version: str
    digest: str
    """Of the package's source files."""
    spec: str
    """As typed, less any credentials in a URL."""
    python: str
    sys_path: tuple[str, ...]
    """Folders to put first on the target's sys.path."""
    package_dir: str
    """Where the package really is: a file if it is a single module, and "" if the adapter names no target."""
    bin_path: tuple[str, ...]
    """Folders to put first on the target's PATH."""
    beside: str = ""
    """The folder that its sources came from. Modules that stand there are its own, and not the suite's."""
    cache: str = ""
    """Where the driver of a throw-away copy keeps what it derives, if not in the user's cache."""


def install(target: Target | None, spec: str | None, say: Say) -> Installed:
    spec = spec or ""
    shown = without_secrets(spec)
    if target is None:
        python = specs.interpreter_at(spec) if spec else sys.executable
        if python is None:
            raise HarnessError(
                f"to run against {shown}, the adapter must say what to install: "
                'give it target=Target("distribution-name", "package_name")'
            )
        return Installed(
            "user's code", "", "0", "", shown, python, () if spec else specs.python_path(), "", ()
        )
    try:
        copy = specs.resolve(target, spec, say)
    except OSError as error:
        raise HarnessError(f"could not read the target {shown}: {error}") from None
    folders = tuple(str(programs.find(program, say)) for program in target.programs)
    return Installed(target.name, target.package, spec=shown, bin_path=folders, **copy._asdict())


def mutated(installed: Installed, mutant: Mutant, folder: Path) -> Installed:
    """A copy of the package in `folder`, with the mutant's edits."""
    if not installed.package_dir:
        raise HarnessError(f"the mutant {mutant.name} needs an adapter with a target, whose package it edits")
    original = Path(installed.package_dir)
    home = files.home_for(original, Target(installed.name, installed.package), folder.resolve())
    shutil.rmtree(home, ignore_errors=True)
    files.copy(original, home)
    for name, old, new in mutant.edits:
        file = (home.parent / name if home.is_file() else home / name).resolve()
        if not (file.is_relative_to(home) and file.is_file()):
            raise HarnessError(f"the mutant {mutant.name} edits {name}, which is not in {installed.package}")
        text = file.read_bytes()
        if (count := text.count(old.encode())) != 1:
            raise HarnessError(
                f"the mutant {mutant.name} does not fit {installed.name} {installed.version}: "
                f"its text stands {count} times in {name}, not once: {old!r}"
            )
        file.unlink()
        file.write_bytes(text.replace(old.encode(), new.encode()))
    files.borrow_bytecode(home, original)
    sys_path = (str(folder.resolve()), *installed.sys_path)
    moved = replace(installed, sys_path=sys_path, package_dir=str(home), cache=f"{sys_path[0]}/.cache")
    return replace(moved, digest=files.digest(home))


def releases(target: Target) -> list[str]:
    """The final releases on the configured index, oldest first. uv can't list them, so pip does."""
    pip = ("tool", "run", "--python", sys.executable, "--from", "pip>=25.1", "pip")
    failure = f"could not list the releases of {target.name}"
    listed = environments.uv(failure, *pip, "index", "versions", "--json", target.name)
    return list(reversed(json.loads(listed)["versions"]))
