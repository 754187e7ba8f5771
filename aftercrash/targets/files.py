"""The source files of a package or a project: listed, hashed, copied, and read for a version."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from aftercrash.api.adapter import Target
from aftercrash.targets.cache import cache_dir

NEVER_SOURCE = {"__pycache__", ".git", ".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
# A build tool prefers what it finds in these to an edited source that looks older.
LEFT_BY_TOOLS = re.compile(r"(build|dist|\.tox|\.nox|(.*/)?(node_modules|[^/]*\.egg-info))")


def sources(root: Path, project: bool = False) -> list[str]:
    """Relative paths, in order. A package that is a single module has the one path ""."""

    def walk(folder: str, prefix: str) -> Iterator[str]:
        for entry in os.scandir(folder):
            name = prefix + entry.name
            if entry.name in NEVER_SOURCE or (project and is_clutter(entry.path, name)):
                continue
            if entry.is_file() and not name.endswith(".pyc"):
                yield name
            elif entry.is_dir() and not (entry.is_symlink() and loops(entry.path)):
                yield from walk(entry.path, f"{name}/")

    def is_clutter(path: str, name: str) -> bool:
        return bool(LEFT_BY_TOOLS.fullmatch(name)) or path == cache or os.path.exists(f"{path}/pyvenv.cfg")

    def loops(link: str) -> bool:
        return any(os.path.samefile(link, above) for above in Path(link).parents)

    cache = str(cache_dir())
    return [""] if root.is_file() else sorted(walk(str(root), ""))


def digest(root: Path, project: bool = False) -> str:
    total = hashlib.sha256()
    for name in sources(root, project):
        total.update(os.fsencode(name) + b"\0" + hashlib.sha256((root / name).read_bytes()).digest())
    return f"sha256:{total.hexdigest()}"


def stamp(root: Path) -> str:
    """Changes when a file is touched, and is much cheaper than the digest."""
    statuses = ((name, os.stat(f"{root}/{name}" if name else root)) for name in sources(root))
    seen = [(name, status.st_size, status.st_mtime_ns) for name, status in statuses]
    return hashlib.sha256(repr(seen).encode()).hexdigest()


def copy(root: Path, to: Path, project: bool = False) -> None:
    """Copy the sources alone, as plain files with their times."""
    names = sources(root, project)
    for folder in {(to / name).parent for name in names}:
        folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        shutil.copy2(root / name, to / name)


def borrow_bytecode(package: Path, lender: Path) -> None:
    """Take the compiled form of each module that is the same in `lender`, since compiling takes seconds."""
    for compiled in lender.glob("**/__pycache__/*.pyc"):
        inner = compiled.parent.relative_to(lender)
        name = inner.parent / f"{compiled.name.partition('.')[0]}.py"
        with suppress(FileNotFoundError):
            if (package / name).read_bytes() == (lender / name).read_bytes():
                shutil.copystat(lender / name, package / name)
                (package / inner).mkdir(exist_ok=True)
                shutil.copyfile(compiled, package / inner / compiled.name)


def package_in(folder: Path, target: Target) -> Path | None:
    inner = target.package.replace(".", "/")
    for root in (folder, folder / "src"):
        if any((root / inner).glob("*.py")):
            return root / inner
        if (root / f"{inner}.py").is_file():
            return root / f"{inner}.py"
    return None


def home_for(package: Path, target: Target, folder: Path) -> Path:
    """Where a copy of `package` must stand to be imported from `folder`."""
    return folder / (target.package.replace(".", "/") + (".py" if package.is_file() else ""))


def settings_of(folder: Path) -> dict[str, dict[str, object]]:
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return tomllib.loads((folder / "pyproject.toml").read_text("utf-8-sig"))
    return {}


def is_project(folder: Path) -> bool:
    return (folder / "setup.py").is_file() or bool({"project", "build-system"} & settings_of(folder).keys())


def stated_version(package: Path, target: Target) -> str | None:
    """The version that these very files state, found without running them."""

    def claims() -> Iterator[str]:
        modules = ("__init__.py", "_version.py", "__about__.py", "version.py")
        for module in [package] if package.is_file() else [package / name for name in modules]:
            with suppress(OSError):
                text = module.read_text("utf-8", "replace")
                yield from re.findall(r"""(?m)^__version__\b[^"'\n(]*=\s*["']([^"']+)["']""", text)
        beside = [info.stem.rpartition("-") for info in package.parent.glob("*.dist-info")]
        ours = [version for name, _, version in beside if is_named(target, name)]
        if len(ours) == 1:
            yield ours[0]
        for folder in package.parents[:2]:
            project = settings_of(folder).get("project", {})
            if is_named(target, str(project.get("name"))):
                yield str(project.get("version"))

    return next(filter(None, map(as_version, claims())), None)


def is_named(target: Target, name: str) -> bool:
    return canonicalize_name(name) == canonicalize_name(target.name)


def as_version(text: str) -> str | None:
    try:
        return str(Version(text))
    except InvalidVersion:
        return None
