"""What each form of `--target` means."""

from __future__ import annotations

import os
import re
import shutil
import sys
import textwrap
import zipfile
import zlib
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from aftercrash.api.adapter import Target
from aftercrash.errors import HarnessError
from aftercrash.targets import cache, environments, files, git
from aftercrash.targets.cache import Say
from aftercrash.targets.environments import Copy


def resolve(target: Target, spec: str, say: Say) -> Copy:
    shown, path = cache.without_secrets(spec), Path(os.path.abspath(os.path.expanduser(spec)))
    if not spec:
        return release(target, target.pin, say) if target.pin else current(target, say)
    if spec.startswith("git+"):
        return folder(target, git.from_url(spec), shown, say)
    if spec.startswith("file://"):
        return resolve(target, unquote(urlsplit(spec).path), say)
    if python := interpreter_at(spec):
        return interpreter(target, python)
    if os.path.isdir(path):
        if target.pin and files.is_named(target, spec):
            raise HarnessError(f"{spec} could mean two things: write ./{spec} or {spec}=={target.pin}")
        return folder(target, path.resolve(), shown, say)
    if os.path.isfile(path):
        return archive(target, path, shown, say)
    with suppress(InvalidRequirement):
        # Any other name is refused: a mistyped branch must not install a stranger's package.
        if files.is_named(target, (wanted := Requirement(spec)).name):
            return resolve(target, wanted.url, say) if wanted.url else requirement(target, wanted, say)
    is_version = files.as_version(spec)
    if not (is_version and re.match(r"\d+\.", spec)) and (tree := git.from_here(spec)):
        return folder(target, tree, shown, say)
    if is_version:
        return release(target, spec, say)
    raise HarnessError(
        f"the target {shown} is not a release of {target.name}, a folder, a wheel, a Python interpreter, "
        f"git+URL@REF or a git ref here. For a release, write {target.name}=={target.pin or 'VERSION'}"
    )


def interpreter_at(spec: str) -> str | None:
    """The interpreter that a path or a command names. Links stay, since they make a virtual environment."""
    path = os.path.abspath(os.path.expanduser(spec))
    if os.path.isfile(f"{path}/pyvenv.cfg"):
        return f"{path}/bin/python"
    if re.fullmatch(r"(python|pypy)[\d.]*t?", os.path.basename(path)):
        return path if os.path.isfile(path) else None if os.path.isdir(path) else shutil.which(spec)
    return None


def release(target: Target, version: str, say: Say) -> Copy:
    return requirement(target, Requirement(f"{target.name}=={version}"), say)


def requirement(target: Target, wanted: Requirement, say: Say) -> Copy:
    exact = re.fullmatch(r"==([^,*=]+)", str(wanted.specifier))
    version = str(Version(exact[1] if exact else environments.newest(str(wanted))))
    extras = f"[{','.join(sorted(wanted.extras))}]" if wanted.extras else ""
    return environments.environment(target, f"{target.name}{extras}=={version}", version, say)


def archive(target: Target, path: Path, shown: str, say: Say) -> Copy:
    if path.name.endswith((".tar.gz", ".zip")):
        path = environments.wheel_of(path, shown, say)
    try:
        version = str(parse_wheel_filename(path.name)[1])
        with zipfile.ZipFile(path) as wheel:
            # Not the file's bytes, which differ between two builds of the same sources.
            members = [(name, sha256(wheel.read(name)).digest()) for name in sorted(wheel.namelist())]
    except (InvalidWheelFilename, zipfile.BadZipFile, zlib.error):
        raise HarnessError(f"{shown} is not a wheel, a source archive or a Python interpreter") from None
    return environments.environment(target, str(path), version, say, content=repr(members))


def folder(target: Target, path: Path, shown: str, say: Say) -> Copy:
    package = files.package_in(path, target)
    if files.is_project(path):
        name = files.settings_of(path).get("project", {}).get("name")
        if package is None and name and not files.is_named(target, str(name)):
            raise HarnessError(f"{shown} is the project {name}, and this scenario drives {target.name}")
        try:
            wheel = environments.wheel_of(path, shown, say)
        except HarnessError as error:
            # A checkout often lacks assets that only a release has, and that its code runs well without.
            if package is None:
                raise
            say(f"{shown} does not build, so its package is used as it stands: {error_line(str(error))}")
            return bare(target, package, shown, say)
        return archive(target, wheel, shown, say)._replace(beside=str(package.parent if package else path))
    # A package may hold a module or a folder of its own name.
    if (path / "__init__.py").is_file() and not (
        package and package.is_dir() and path.name != target.package
    ):
        package = path
    if package is None:
        raise HarnessError(f"{shown} is not a project, and holds no package named {target.package}")
    return bare(target, package, shown, say)


def error_line(output: str) -> str:
    lines = re.findall(r"\w+(?:Error|Exception): .*", output) or output.splitlines()
    return textwrap.shorten(lines[-1], 120)


def bare(target: Target, package: Path, shown: str, say: Say) -> Copy:
    """A package with nothing to say what it depends on. Its release says, or else the pinned one."""
    version = files.stated_version(package, target)
    if target.pin is None:
        base = Copy(sys.executable, "", "", "")
    elif version is None:
        say(f"{shown} states no version, so it is judged by the contract of {target.name} {target.pin}")
        version, base = f"{target.pin}+unknown", release(target, target.pin, say)
    else:
        try:
            base = release(target, Version(version).public, say)
        except HarnessError:
            say(f"No release {version} installs, so {shown} gets the dependencies of {target.pin}")
            base = release(target, target.pin, say)
    return environments.overlay(target, package, version or "0", base)._replace(beside=str(package.parent))


def interpreter(target: Target, python: str, first: tuple[str, ...] = ()) -> Copy:
    package, recorded = environments.probe(python, target, first)
    if package is None:
        raise HarnessError(f"{python} can't import {target.package}: install it there, or use --target")
    # The files speak first: the record of an editable install may be old, or be another copy's.
    ahead = any(package.is_relative_to(each) for each in first)
    version = files.stated_version(package, target) or (None if ahead else files.as_version(recorded))
    return Copy(python, str(package), version or "0", files.digest(package), first)


def current(target: Target, say: Say) -> Copy:
    """What this interpreter has. The current folder counts only when it has no copy at all."""
    try:
        return interpreter(target, sys.executable, python_path())
    except HarnessError:
        if (package := files.package_in(Path.cwd(), target)) is None:
            raise
    return bare(target, package, str(package), say)


def python_path() -> tuple[str, ...]:
    return tuple(map(os.path.realpath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))))
