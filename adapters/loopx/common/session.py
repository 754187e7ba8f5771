"""What every LoopX driver shares: a quiet, warm process on the trace's clock, and a way to run a command."""

from __future__ import annotations

import functools
import importlib
import io
import json
import os
from collections.abc import Iterable
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import bridge

if TYPE_CHECKING:
    from aftercrash import Context

Reply = dict[str, Any]

USAGE_ERROR = 2
"""How argparse exits when it does not know a command or an option."""

UNSURE = (
    "ambiguous",
    "no verifiable response",
    "outcome_unknown",
    "lock_timeout",
    "lock timed out",
    "lock_acquire_timeout",
    "recovery_required",
    "readback_required",
    "provider_revision_mismatch",
    "_unavailable",
    "provider_open_failed",
    "provider_transaction_failed",
    "io_permanent",
    "io_transient",
    "EIO",
    "ENOSPC",
    "[Errno",
)
"""Words in a failure that mean LoopX could not decide, or can't tell what it committed."""

TODO_MODULES = (
    "help_surface",
    "usage_ping",
    "chat_manager",
    "cli_rollout",
    "cli_commands.todo",
    "cli_commands.post_writeback",
    "capabilities.periodic_report.post_writeback_hook",
    "capabilities.machine_configuration.builtins",
    "capabilities.machine_configuration.goal_storage",
    "capabilities.change_quality.machine_defaults",
    "capabilities.manager_runtime.machine_profile",
    "capabilities.native_chat.machine_defaults",
    "capabilities.pr_review_queue.machine_defaults",
    "capabilities.steward_executor.machine_defaults",
    "capabilities.todo_replan_cadence.machine_defaults",
)
"""What `todo` and `task-lease` import lazily."""


def preload(ctx: Context, modules: Iterable[str] = ()) -> None:
    """Call before anything imports LoopX. `modules` are those it imports lazily; a release may lack some."""
    os.environ.update(
        LOOPX_USAGE_PING="0",
        DO_NOT_TRACK="1",
        LOOPX_EFFECT_RUNTIME_IDLE_MS=str(2**31 - 1),
        NODE_OPTIONS=f"--import={Path(__file__).with_name('node').joinpath('preload.mjs').as_uri()}",
        NODE_COMPILE_CACHE=str(ctx.cache / "node"),
        AFTERCRASH_CLOCK=str(ctx.clock),
    )
    if ctx.backend == "postgresql":
        os.environ["AFTERCRASH_BRIDGE"] = bridge.start(ctx.harness_python, ctx.dsn)
    ctx.follow_clock("datetime")  # Lock deadlines use `time`, which stays real.
    for name in ("entrypoint", *modules):
        with suppress(ModuleNotFoundError):
            importlib.import_module(f"loopx.{name}")
    "localhost".encode("idna")  # Python imports this codec at its first connection.
    _pin_sources()


def keep_parsers(*commands: str) -> None:
    """Build the parsers for these commands now, and once. That is most of what a lease command costs."""
    from loopx import cli_runtime

    cli_runtime._build_selected_parser = functools.cache(cli_runtime._build_selected_parser)
    for command in commands:
        if command in cli_runtime._SELECTED_COMMANDS:
            cli_runtime._build_selected_parser(command)
        else:
            from loopx import cli

            cli.build_parser = functools.cache(cli.build_parser)
            cli.build_parser()


def cli(ctx: Context, *words: object, **options: object) -> dict[str, Any]:
    """Run one command and return what it printed: `cli(ctx, "todo", "add", text="x", no_follow_up=True)`.

    An option that is None or False is left out, and one that is a list is repeated.
    """
    from loopx.entrypoint import main

    argv = ["--registry", ctx.store / "registry.json", "--runtime-root", ctx.store / "runtime"]
    argv += ["--format", "json", *map(str, words)]
    for name, given in options.items():
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, list) else [given]:
            if value is not None and value is not False:
                argv.append(flag if value is True else f"{flag}={value}")
    command = f"loopx {' '.join(map(str, words))}"
    printed, complaints = io.StringIO(), io.StringIO()
    with bridge.watched(ctx), redirect_stdout(printed), redirect_stderr(complaints):
        try:
            main([str(word) for word in argv])
        except SystemExit as error:
            if error.code == USAGE_ERROR:
                with ctx.fixture(f"its arguments for `{command}`"):
                    raise ValueError(complaints.getvalue()[-300:]) from None
            raise RuntimeError(f"{command} exited with {error.code}") from error
    payload: dict[str, Any] = json.loads(printed.getvalue())
    return payload


def done(payload: dict[str, Any]) -> Reply:
    return {"ok": True} if payload["ok"] else failure(payload)


def failure(payload: dict[str, Any]) -> Reply:
    """The reply for a command that printed `ok: false`: a refusal, or an unknown outcome."""
    code = (
        payload.get("error_code") or payload.get("reason_code") or payload.get("conflict_kind") or "no code"
    )
    detail = str(payload.get("error") or payload.get("reason") or "")
    if any(
        word in f"{payload.get('status')} {payload.get('conflict_kind')} {code} {detail}" for word in UNSURE
    ):
        return {"unknown": code, "detail": detail}
    return {"ok": False, "error": code, "detail": detail}


def daemon(method: str, **params: Any) -> Any:
    """Call one of the methods in node/methods.mjs, starting the daemon if need be."""
    from loopx.control_plane.effect_runtime import effect_runtime_result

    return effect_runtime_result(f"aftercrash.{method}", params, timeout=60)


class Session:
    """A base for drivers."""

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx

    def clock(self) -> int:
        from loopx.control_plane.runtime.time import now_utc

        python, node = int(now_utc().timestamp()), daemon("clock")
        if python != node:
            raise RuntimeError(f"LoopX's clocks disagree: {python} in Python and {node} in Node")
        return python


def _pin_sources() -> None:
    """LoopX scans its TypeScript for changes before each request. It can't change here, so scan it once."""
    with suppress(ImportError):  # The earliest releases have no daemon.
        from loopx.control_plane import effect_runtime

        effect_runtime._runtime_fingerprint = functools.cache(effect_runtime._runtime_fingerprint)
        effect_runtime._runtime_fingerprint()
