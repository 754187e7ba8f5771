"""Finds scenarios: the bundled ones by name, and a user's by file."""

from __future__ import annotations

import importlib
import importlib.util
import pkgutil
import sys
import traceback
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, get_args

from aftercrash.api.claims import Claim, Evidence, Milestone
from aftercrash.api.scenario import BACKENDS, FAULTS, PROFILES, Scenario
from aftercrash.errors import HarnessError
from aftercrash.project.settings import Settings

BUNDLED = "aftercrash.scenarios"
_FOLDERS: set[Path] = set()
"""Those of the suites that are loaded."""


class Source(NamedTuple):
    name: str
    file: str = ""
    """The user's file that declares it, or "" for a bundled scenario."""


def bundled() -> list[Source]:
    package = importlib.import_module(BUNDLED)
    return [Source(module.name.replace("_", ".", 1)) for module in pkgutil.iter_modules(package.__path__)]


def own(settings: Settings) -> list[Source]:
    sources = []
    for pattern in settings.scenarios:
        files = [Path(pattern)] if Path(pattern).is_absolute() else sorted(settings.root.glob(pattern))
        if not files:
            raise HarnessError(f"no file fits {pattern!r}, which is among the scenarios in [tool.aftercrash]")
        # A glob may take in a suite's neighbours too.
        suites = [file for file in files if _declared(str(file.resolve()))] or files
        sources += [source for file in suites for source in in_file(file)]
    first: dict[str, Source] = {}
    for source in sources:
        if (other := first.setdefault(source.name, source)) != source:
            raise HarnessError(f"{other.file} and {source.file} both declare {source.name}; rename one")
    return list(first.values())


def in_file(file: Path) -> list[Source]:
    path = str(file.resolve())
    if not (scenarios := _declared(path)):
        raise HarnessError(f"{file} declares no scenario; write `scenario = Scenario(name, model, adapter)`")
    return [Source(name, path) for name in scenarios]


def select(words: Sequence[str], settings: Settings) -> list[Source]:
    """The scenarios that names, prefixes and paths stand for. With none: the user's own, or else the default."""
    if not words:
        return own(settings) or [Source(name) for name in importlib.import_module(BUNDLED).DEFAULT]
    chosen: list[Source] = []
    for word in words:
        if word.endswith(".py") or "/" in word:
            chosen += in_file(Path(word))
            continue
        every = [*own(settings), *bundled()]
        fitting = [each for each in every if each.name == word][:1] or [
            each for each in every if each.name.startswith(f"{word}.")
        ]
        if not fitting:
            raise HarnessError(
                f"there is no scenario {word!r}; there are {', '.join(each.name for each in every)}"
            )
        chosen += fitting
    return list(dict.fromkeys(chosen))


def named(name: str, settings: Settings) -> Source:
    """The scenario that a trace file names. It is looked up among those we know, and never used as a path."""
    for source in (*own(settings), *bundled()):
        if source.name == name:
            return source
    raise HarnessError(
        f"the trace is for the scenario {name!r}, which is not known here; pass --scenario FILE.py"
    )


def counterexample_folders(source: Source, settings: Settings) -> list[Path]:
    """Where the recorded findings of a scenario are: the project's folder, and ours if it is bundled."""
    folders = [settings.root / settings.counterexamples]
    if not source.file:
        folders.append(Path(importlib.import_module("aftercrash.counterexamples").__path__[0]))
    return list(dict.fromkeys(folder.resolve() for folder in folders))


@cache
def load(source: Source) -> Scenario:
    if source.file:
        scenario = _declared(source.file)[source.name]
    else:
        scenario = importlib.import_module(f"{BUNDLED}.{source.name.replace('.', '_')}").scenario
    for kind, given, known in (("backend", scenario.backends, BACKENDS), ("fault", scenario.faults, FAULTS)):
        if isinstance(given, str) or set(given) - set(known):
            raise HarnessError(
                f"the {kind}s of {source.name} are {given!r}; write a list out of {', '.join(known)}"
            )
    if len({start.name for start in scenario.starts}) < max(1, len(scenario.starts)):
        raise HarnessError(f"{source.name} needs at least one start, and a different name for each")
    _check_calls(scenario)
    _check_claims(scenario)
    return scenario


def _check_calls(scenario: Scenario) -> None:
    for profile, calls in scenario.calls.items():
        if profile not in PROFILES or not isinstance(calls, int) or calls < 1:
            raise HarnessError(
                f"{scenario.name} has calls={{{profile!r}: {calls!r}}}; write a profile ({', '.join(PROFILES)}) "
                'and a whole number above 0, as in {"quick": 2000}'
            )


def _check_claims(scenario: Scenario) -> None:
    if isinstance(scenario.milestones, str) or not all(isinstance(each, str) for each in scenario.milestones):
        raise HarnessError(
            f"the milestones of {scenario.name} are {scenario.milestones!r}; write a list of names"
        )
    for each in scenario.claims:
        if not isinstance(each, Claim | Milestone):
            raise HarnessError(
                f"{each!r} is among the claims of {scenario.name}; write Claim(name) or Milestone(name)"
            )
        if isinstance(each, Claim) and each.evidence not in get_args(Evidence):
            raise HarnessError(
                f"the evidence for the claim {each.name!r} is {each.evidence!r}; "
                f"write one of {', '.join(get_args(Evidence))}"
            )


@cache
def _declared(path: str) -> dict[str, Scenario]:
    file = Path(path)
    spec = importlib.util.spec_from_file_location(f"_aftercrash_suite_{len(sys.modules)}", file)
    if not file.is_file() or not spec or not spec.loader:
        raise HarnessError(f"there is no scenario file {file}")
    module: ModuleType = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    sys.path.append(str(file.parent))
    try:
        spec.loader.exec_module(module)
    except Exception:
        raise HarnessError(f"{file} did not load:\n{traceback.format_exc(-2).rstrip()}") from None
    _refuse_borrowed(file.parent)
    _FOLDERS.add(file.parent)
    return {value.name: value for value in vars(module).values() if isinstance(value, Scenario)}


def _refuse_borrowed(folder: Path) -> None:
    """Suites share one interpreter, so a second module of one name would silently be the first."""
    for module in pkgutil.iter_modules([str(folder)]):
        loaded = Path(getattr(sys.modules.get(module.name), "__file__", None) or "")
        home = loaded.parent.parent if loaded.name == "__init__.py" else loaded.parent
        if home in _FOLDERS - {folder} and not module.name.startswith(("conftest", "test_")):
            raise HarnessError(f"{home} and {folder} each hold a module named {module.name}; rename one")
