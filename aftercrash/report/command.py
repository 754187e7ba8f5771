"""The command that repeats a finding. Every report and every command prints this one."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from aftercrash.run.schema import Result


def replay_command(result: Result, file: Path, reader: Path = Path(), options: Sequence[str] = ()) -> str:
    """The command for somebody who stands in the folder `reader`."""
    if (home := result.origin.repository) and not reader.resolve().is_relative_to(home):
        # A git ref means something only inside its checkout.
        there = shlex.quote(_marked(_path(Path(home), reader)))
        return f"cd {there} && {replay_command(result, file, Path(home), options)}"
    words = ["aftercrash", "replay", _path(file, reader)]
    if result.origin.suite:
        suite = _path(Path(result.origin.suite), reader)
        words += ["--scenario", suite if suite.endswith(".py") else _marked(suite)]
    if target := _target(result, reader):
        words += ["--target", target]
    return shlex.join([*words, *options])


def server_options(postgres: str | None, image: str | None) -> list[str]:
    """The options that choose the same PostgreSQL server again.

    A DSN with a password can't be printed, and would fail without it. Its finding is replayed on a private server.
    """
    if not postgres:
        return []
    if postgres == "docker":
        return ["--postgres", postgres, "--postgres-image", image] if image else ["--postgres", postgres]
    from psycopg import Error
    from psycopg.conninfo import conninfo_to_dict

    try:
        given = conninfo_to_dict(postgres)
    except (Error, ValueError):
        return []
    if any(word in key for key in given for word in ("password", "secret", "scram")):
        return []
    return ["--postgres", postgres]


def _target(result: Result, reader: Path) -> str:
    origin, spec, reader = result.origin, result.target.spec, reader.resolve()
    if origin.target and (spec or reader != Path(origin.folder)):
        return _marked(_path(Path(origin.target), reader))
    return spec


def _path(path: Path, reader: Path) -> str:
    """Relative if the two lie in one tree, so that it still holds once that tree is moved."""
    # The last part stays as it is, since a link to an interpreter is what makes a virtual environment.
    whole = path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name
    reader, here = reader.resolve(), Path.cwd()
    shared = next((each for each in (reader, *reader.parents) if whole.is_relative_to(each)), None)
    if shared is None or (shared == shared.parent and shared != here):
        return str(whole)
    relative = os.path.relpath(whole, reader)
    return _marked(relative) if relative.startswith("-") else relative


def _marked(path: str) -> str:
    """In a form that can't be taken for an option, a release or a scenario's name."""
    if os.path.isabs(path) or Path(path).parts[:1] in ((), ("..",)) or path.startswith("./"):
        return path
    return f"./{path}"
