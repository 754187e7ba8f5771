"""`aftercrash guard`: check source code for misuse of wrapped records."""

from __future__ import annotations

import os
from pathlib import Path

from aftercrash.guard import config
from aftercrash.guard.scan import scan
from aftercrash.project import settings
from aftercrash.report.text import printable


def guard(paths: list[Path]) -> int:
    project = settings.load(Path(os.path.commonpath([path.resolve() for path in paths])))
    result = scan(paths, project.root, config.parse(project.guard))
    for problem in (*result.problems, *result.unreadable):
        print(
            printable(
                f"{_shown(problem.path)}:{problem.line}:{problem.column}: {problem.rule}: {problem.message}"
            )
        )
    for stale in result.stale:
        place = f"{stale.function} in {stale.path}" if stale.function else stale.path
        message = f"stale-exception: {place} no longer breaks {stale.rule}; remove the exception"
        print(printable(f"{_shown(project.root / 'pyproject.toml')}: {message}"))
    count = len(result.problems) + len(result.unreadable) + len(result.stale)
    print(f"{_some(count, 'problem')} in {_some(result.files, 'file')}, {result.excepted} excepted")
    return 2 if result.unreadable else 1 if count else 0


def _shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _some(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
