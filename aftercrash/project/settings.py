"""A project's settings: the table `[tool.aftercrash]` of the nearest pyproject.toml."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aftercrash.errors import HarnessError

TYPES = {"scenarios": list, "counterexamples": str, "profile": str, "guard": dict}


@dataclass(frozen=True)
class Settings:
    root: Path
    scenarios: list[str] = field(default_factory=list)
    """The project's own scenario files, or globs for them."""
    counterexamples: str = "counterexamples"
    profile: str = "quick"
    guard: dict[str, Any] = field(default_factory=dict)


def load(start: Path | None = None) -> Settings:
    start = (start or Path.cwd()).resolve()
    file = next(
        (each / "pyproject.toml" for each in (start, *start.parents) if (each / "pyproject.toml").is_file()),
        None,
    )
    if file is None:
        return Settings(start)
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool", {}).get("aftercrash", {})
    except (OSError, ValueError) as error:
        raise HarnessError(f"can't read {file}: {error}") from None
    if not isinstance(table, dict):
        raise HarnessError(f"{file}: write the settings under one heading, [tool.aftercrash]")
    for name, value in table.items():
        if name not in TYPES:
            raise HarnessError(
                f"{file}: [tool.aftercrash] has no setting {name!r}; it has {', '.join(TYPES)}"
            )
        if not isinstance(value, TYPES[name]) or (
            name == "scenarios" and not all(isinstance(each, str) and Path(each).name for each in value)
        ):
            shape = {list: "a list of file names", str: "a string", dict: "a table"}[TYPES[name]]
            raise HarnessError(f"{file}: {name} in [tool.aftercrash] must be {shape}")
    return Settings(file.parent, **table)
