"""`aftercrash init`."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

from aftercrash.errors import HarnessError
from aftercrash.project import settings

TEMPLATE = Path(__file__).parent.with_name("template")
SUITE = "recovery"
TABLE = f'[tool.aftercrash]\nscenarios = ["{SUITE}/suite.py"]\n'


def init(folder: Path) -> int:
    suite, project = folder / SUITE, folder / "pyproject.toml"
    if suite.exists():
        raise HarnessError(f"{suite} exists already, and init replaces nothing; name another folder")
    if project.exists():
        settings.load(folder)
    shutil.copytree(
        TEMPLATE, suite, ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copyfile
    )
    print("\n".join(f"wrote {file}" for file in sorted(suite.iterdir())))
    old = project.read_bytes() if project.exists() else b""
    if b"[tool.aftercrash]" in old:
        print(f'add "{SUITE}/suite.py" to `scenarios` in [tool.aftercrash] of {project}')
    else:
        with project.open("a", encoding="utf-8", newline="\r\n" if b"\r\n" in old else "\n") as file:
            file.write("\n" * bool(old) + TABLE)
        print(f"wrote [tool.aftercrash] in {project}")
    there = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    print(f"\nThe example queue has one bug. To find it:  {there}aftercrash run")
    return 0
