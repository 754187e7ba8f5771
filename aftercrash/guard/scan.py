"""Runs the rules over a tree, and applies the registered exceptions."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from aftercrash.errors import HarnessError
from aftercrash.guard.config import Config, Exemption
from aftercrash.guard.rules import Problem, Rules
from aftercrash.guard.scopes import Scope
from aftercrash.guard.values import UNREADABLE, Values
from aftercrash.uncollected import uncollected


class Scan(NamedTuple):
    files: int
    problems: list[Problem]
    unreadable: list[Problem]
    stale: list[Exemption]
    excepted: int


@uncollected()
def scan(paths: Sequence[Path], root: Path, config: Config) -> Scan:
    """`root` is the folder that the settings' paths start from."""
    files = sorted({file for path in paths for file in _python_files(path, root, config.exclude)})
    if not files:
        raise HarnessError(f"no Python file to check in {', '.join(map(str, paths))}")
    values = Values([root, root / "src", *(path.resolve() for path in paths if path.is_dir())])
    rules = Rules(config, values)
    found: set[Problem] = set()
    unreadable: dict[Path, Problem] = {}
    checks: list[Callable[[Scope], Iterable[Problem]]] = [rules.producers, rules.readers]
    for check in checks:
        for file in files:
            try:
                found.update(problem for scope in values.read(file) for problem in check(scope))
            except UNREADABLE as error:
                unreadable[file] = _unreadable(file, error)

    excepted = {each: {p for p in found if _covers(each, root, p)} for each in config.exceptions}
    checked = set(files) - set(unreadable)
    stale = [
        each
        for each, covered in excepted.items()
        if not covered and ((file := (root / each.path).resolve()) in checked or not file.is_file())
    ]
    problems = sorted(found.difference(*excepted.values()))
    return Scan(len(files), problems, list(unreadable.values()), stale, len(found) - len(problems))


def _python_files(path: Path, root: Path, exclude: Sequence[str]) -> Iterator[Path]:
    """A path that is named outright is never left out."""
    if not path.exists():
        raise HarnessError(f"no such file or folder: {path}")
    if not path.is_dir():
        yield path.resolve()
        return

    def wanted(entry: Path) -> bool:
        if entry.name.startswith(".") or entry.name == "node_modules" or (entry / "pyvenv.cfg").exists():
            return False
        return not any(fnmatchcase(os.path.relpath(entry, root), glob.rstrip("/")) for glob in exclude)

    def fail(error: OSError) -> None:
        raise HarnessError(f"can't list {error.filename}: {error.strerror}")

    for folder, folders, names in os.walk(path.resolve(), onerror=fail):
        folders[:] = [name for name in folders if wanted(Path(folder, name))]
        sources = (Path(folder, name) for name in names if name.endswith(".py"))
        yield from (source.resolve() for source in sources if wanted(source))


def _covers(exemption: Exemption, root: Path, problem: Problem) -> bool:
    within = exemption.function is None or f"{problem.function}.".startswith(f"{exemption.function}.")
    return within and exemption.rule == problem.rule and (root / exemption.path).resolve() == problem.path


def _unreadable(file: Path, error: BaseException) -> Problem:
    line, column, reason = 1, 1, str(error) or "it is nested too deeply"
    if isinstance(error, SyntaxError):
        line, column, reason = error.lineno or 1, max(error.offset or 1, 1), error.msg
    return Problem(file, line, column, "unreadable", f"not checked: {reason}; fix the file or exclude it")
