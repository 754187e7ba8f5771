"""`aftercrash init`."""

from __future__ import annotations

import codecs
import os
import re
import shlex
import shutil
import tomllib
from collections.abc import MutableMapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from aftercrash.errors import HarnessError
from aftercrash.project import settings

TEMPLATE = Path(__file__).parent.with_name("template")
FOLDER = "recovery"
SUITE = f"{FOLDER}/suite.py"


def init(folder: Path) -> int:
    example, project = folder / FOLDER, folder / "pyproject.toml"
    if os.path.lexists(example):
        raise HarnessError(f"{example} exists already, and init replaces nothing; name another folder")
    old = b""
    if project.exists():
        settings.load(folder)
        old = project.read_bytes()
    new = with_suite(old)
    if new is None:
        raise HarnessError(
            f"{project} can't be edited safely; give it a table [tool.aftercrash], and try again"
        )
    folder.mkdir(parents=True, exist_ok=True)
    if new != old:
        project.write_bytes(new)
        print(f"added {SUITE} to the scenarios in {project}")
    shutil.copytree(
        TEMPLATE, example, ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copyfile
    )
    print("\n".join(f"wrote {file}" for file in sorted(example.iterdir())))
    there = "" if folder.resolve() == Path.cwd() else f"cd -- {shlex.quote(str(folder))} && "
    print(f"\nThe example queue has one bug. To find it:  {there}aftercrash run")
    return 0


def with_suite(old: bytes) -> bytes | None:
    """A pyproject.toml with the example among its scenarios, or None if the edit would change anything else."""
    text = old.decode("utf-8-sig")
    wanted = tomllib.loads(text)
    scenarios = wanted.setdefault("tool", {}).setdefault("aftercrash", {}).setdefault("scenarios", [])
    if SUITE in scenarios:
        return old
    scenarios.append(SUITE)
    with suppress(TOMLKitError, tomllib.TOMLDecodeError):
        new = _edited(text)
        if "\r\n" in text:
            new = re.sub(r"\r?\n", "\r\n", new)
        if tomllib.loads(new) == wanted:
            mark = codecs.BOM_UTF8 if old.startswith(codecs.BOM_UTF8) else b""
            return mark + new.encode()
    return None


def _edited(text: str) -> str:
    document = tomlkit.parse(text)
    tools = document.get("tool", {})
    if "aftercrash" in tools or isinstance(tools, InlineTable):
        _add(document, ["tool", "aftercrash", "scenarios"])
        return tomlkit.dumps(document)
    # Put beside dotted keys, as tomlkit would put it, a new table takes in the keys that follow them.
    table = tomlkit.dumps({"tool": {"aftercrash": {"scenarios": [SUITE]}}})
    return f"{text}\n{table}" if text else table


def _add(table: MutableMapping[str, Any], keys: list[str]) -> None:
    """Add the suite to the list at these keys, and make whatever is missing on the way there."""
    key, *rest = keys
    if not rest:
        if key in table:
            table[key].append(SUITE)
        else:
            table[key] = [SUITE]
    else:
        if key not in table:
            table[key] = tomlkit.inline_table()
        _add(table[key], rest)
