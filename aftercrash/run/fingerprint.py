"""A digest of the code behind a job, so that `merge` joins only shards of the same code.

It holds no absolute path and no time, so two checkouts of one commit agree.
"""

from __future__ import annotations

import ast
import importlib.util
import os
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from aftercrash.execute.job import Job

PACKAGE = Path(__file__).parents[1]
INSTALLED = {"site-packages", "dist-packages"}
BUILT = {"__pycache__", "node_modules", "build", "dist", "target", *INSTALLED}
CODE = {
    *(".py", ".pyx", ".sql", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".lua"),
    *(".php", ".go", ".rs", ".c", ".h", ".cc", ".cpp", ".hpp", ".zig", ".java", ".kt", ".cs", ".ex", ".exs"),
}


def code_digest(job: Job) -> str:
    """Covers aftercrash, the code in the folders of the suite and the driver, and what those two import."""
    parts = {"aftercrash": [version("aftercrash"), *_digests(PACKAGE)]}
    if job.source.file:
        starts = {"the suite": Path(job.source.file)}
        if isinstance(driver := job.scenario.adapter.driver, Path):
            starts["the driver"] = driver
        for name, file in starts.items():
            parts[name] = _digests(file.parent, _unnamed_packages(file))
        for name, place in _imported(list(starts.values())).items():
            parts[name] = _digests(place)
    return f"sha256:{sha256(repr(sorted(parts.items())).encode()).hexdigest()}"


def _unnamed_packages(file: Path) -> set[Path]:
    """The packages beside a file that it never names. pytest-xdist, for one, copies pytest there."""
    words = set(re.findall(r"\w+", file.read_text("utf-8", "replace"))) if file.is_file() else set()
    packages = (each.parent for each in file.parent.glob("*/__init__.py"))
    return {package for package in packages if package.name not in words}


def _imported(files: list[Path]) -> dict[str, Path]:
    """The project's modules and packages that the files import, at any remove. Nothing is run."""
    found: dict[str, Path] = {}
    seen, waiting = {"aftercrash", *sys.stdlib_module_names}, list(files)
    while waiting:
        for name in _names_imported(waiting.pop()) - seen:
            seen.add(name)
            for number, place in enumerate(_places(name)):
                if not INSTALLED & set(place.parts):
                    found[f"module {name} {number}"] = place
                    waiting += [file for file in _code_files(place) if file.suffix == ".py"]
    return found


def _names_imported(file: Path) -> set[str]:
    modules = []
    # What can't be read can't be imported either.
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                modules += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                modules.append(node.module)
    return {module.partition(".")[0] for module in modules}


def _places(name: str) -> list[Path]:
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(name):
            places = spec.submodule_search_locations or filter(None, [spec.origin])
            return list(dict.fromkeys(Path(place).resolve() for place in places))
    return []


def _digests(place: Path, left_out: Collection[Path] = ()) -> list[str]:
    digests = []
    for file in _code_files(place, left_out):
        with suppress(OSError):
            digests.append(f"{file.relative_to(place).as_posix()} {sha256(file.read_bytes()).hexdigest()}")
    return sorted(digests)


def _code_files(place: Path, left_out: Collection[Path] = ()) -> Iterator[Path]:
    """Only code counts, since reports and logs may be written among it."""
    if place.is_file():
        yield place
    visited = set()
    for folder, inner, names in os.walk(place, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited or "pyvenv.cfg" in names or Path(folder) in left_out:
            inner.clear()
            continue
        visited.add(real)
        inner[:] = sorted(name for name in inner if name not in BUILT and not name.startswith("."))
        for file in (Path(folder, name) for name in names):
            is_program = not file.suffix and os.access(file, os.X_OK)
            if (file.suffix in CODE or is_program) and file.is_file():
                yield file
