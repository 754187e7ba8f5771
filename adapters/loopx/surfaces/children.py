"""Starts LoopX's Python children as forks of the warm process.

Each is still a process of its own, with its own locks, group and streams. It skips a second of imports, and it
reads the trace's clock, which a fresh interpreter would not.
"""

from __future__ import annotations

import contextvars
import io
import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

_MODULES = {
    "loopx.cli": "loopx.entrypoint",
    "loopx.collaboration_mcp": "loopx.collaboration_mcp",
}
"""Each module that LoopX runs as a program, and the one whose `main` it calls."""

_mains: dict[str, Callable[[], Any]] = {}
_held: list[list[Callable[[], Child]]] = []


class Child(subprocess.Popen[Any]):
    """A `Popen` that forks for a LoopX program, or for any function that is given as `main`."""

    def __init__(self, args: Any, *more: Any, main: Callable[[], Any] | None = None, **options: Any) -> None:
        if main := main or _program(args):
            if _held and options.get("start_new_session"):
                _held[-1].append(partial(Child, args, *more, **options))
                return
            options["preexec_fn"] = partial(_become, main, options.get("env"))
        super().__init__(args, *more, **options)


def install() -> None:
    # Inside a child, a missing `main` would look like a program of LoopX's that failed.
    _mains.update({program: import_module(module).main for program, module in _MODULES.items()})
    setattr(subprocess, "Popen", Child)  # noqa: B010


@contextmanager
def held_back() -> Iterator[list[Callable[[], Child]]]:
    """Put off the start of LoopX's detached workers, so that their writes come in one order."""
    _held.append([])
    try:
        yield _held[-1]
    finally:
        _held.pop()


def _program(args: Any) -> Callable[[], Any] | None:
    words = [str(word) for word in args] if isinstance(args, list) else [""]
    if os.path.basename(words[0]) == "loopx":
        return partial(_run, "loopx.cli", words[1:])
    at = next((at for at, word in enumerate(words[:6]) if word in _MODULES), 0)
    return partial(_run, words[at], words[at + 1 :]) if at and words[0] == sys.executable else None


def _run(module: str, arguments: list[str]) -> Any:
    sys.argv = [module, *arguments]
    return _mains[module]()


def _become(main: Callable[[], Any], env: Mapping[str, str] | None) -> NoReturn:
    """Runs between fork and exec, and does what exec would."""
    status: Any = 1
    # Closing one of these would wait for a thread that the fork left behind.
    _inherited = sys.stdin, sys.stdout, sys.stderr
    try:
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if env is not None:
            wanted = dict(env)
            os.environ.clear()
            os.environ.update(wanted)
        sys.stdin, sys.stdout, sys.stderr = (
            io.TextIOWrapper(os.fdopen(number, mode, closefd=False), "utf-8")
            for number, mode in enumerate(("rb", "wb", "wb"))
        )
        status = contextvars.Context().run(main)
    except SystemExit as error:
        status = error.code
    except BaseException:
        traceback.print_exc()
    finally:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(status if isinstance(status, int) else int(status is not None))
