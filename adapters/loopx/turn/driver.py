"""Runs the real `loopx turn run-once`, with LoopX's own writeback, quota and Todo providers."""

from __future__ import annotations

import hashlib
import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..common import goal, session
from ..common.session import Reply, done
from ..ownership import driver as ownership_driver
from . import records as turn_records
from . import script as turn_script

if TYPE_CHECKING:
    from aftercrash import Context


TURN_MODULES = (
    "cli_commands.turn",
    "cli_commands.turn_run_once",
    "cli_commands.lark_inbox",
    "capabilities.agent_turn_recall",
    "capabilities.explore.turn_context",
    "capabilities.periodic_report.cadence_runtime",
    "capabilities.progress_review.context",
    "capabilities.progress_review.receipt",
    "capabilities.reward_memory.turn_hooks",
    "capabilities.semantic_preference.agent_preferences",
    "capabilities.turn_start",
    "extensions.codex_native_child",
    "usage_goal",
)
"""What `turn` imports lazily."""

GOAL_ENTRY: dict[str, Any] = {
    "domain": "sums",
    "adapter": {"kind": "sums", "status": "connected-delivery"},
    # LoopX keeps two decimals of `compute`, and a hundredth of this window is one slot.
    "quota": {"compute": 1.0, "window_hours": 25, "slot_minutes": 15},
    # Shadow review records an observer's advice. It does nothing until there is some.
    "control_plane": {"progress_review": {"mode": "shadow"}},
}
"""What a goal's registry entry needs for Turns."""


class Driver(ownership_driver.Driver):
    @staticmethod
    def preload(ctx: Context) -> None:
        # LoopX asks git about the project, and must not find a repository above the store.
        os.environ["GIT_CEILING_DIRECTORIES"] = str(ctx.store)
        session.preload(ctx, (*session.TODO_MODULES, *TURN_MODULES))
        session.keep_parsers("todo", "task-lease", "turn", "configure-goal", "handoff-mode")

    @staticmethod
    def setup(ctx: Context) -> None:
        goal.seed(ctx, **GOAL_ENTRY)

    # Turns. `script` says how the host and the validator behave; see `run_once`.

    def turn(self, turn: str, **script: str) -> Reply:
        return self.resume(turn, **script)

    def resume(self, turn: str, **script: str) -> Reply:
        """Recover a Turn by its key, or start it if it has no journal."""
        names = self.ctx.world / turn_records.NAMES
        if turn not in turn_records.lines(names):
            _append(names, turn)
        keys = [journal["turn_key"] for journal in turn_records.journals(self.ctx.store, turn)]
        return reply_to(self.run_once(turn, **script, resume_turn_key=keys[0] if keys else None))

    def reuse_id(self, turn: str, **script: str) -> Reply:
        return reply_to(self.run_once(turn, **script))

    def run_once(
        self,
        turn: str,
        result: str = "progress",
        answer: str = "right",
        validator: str = "usual",
        **options: Any,
    ) -> dict[str, Any]:
        """Run the actor's Turn, and return what LoopX printed. `options` adds to or replaces the command's."""
        ctx, project = self.ctx, self.ctx.store / "project"
        artifact = turn_script.artifact(ctx.store, ctx.actor)
        check = turn_script.validator(ctx.world, turn, artifact, validator)
        usual = {
            "goal_id": goal.GOAL,
            "agent_id": ctx.actor,
            "turn_instance_id": None if options.get("resume_turn_key") else turn_records.instance_id(turn),
            "host": "generic-cli",
            "execution_mode": "isolated-headless",
            "project": project,
            "host_command_json": json.dumps(turn_script.host(ctx.world, turn, artifact, result, answer)),
            "validation_command_json": check and json.dumps(check),
            # Early releases otherwise scan their own package for private text, three times a Turn.
            "scan_root": project if ctx.release.startswith(("1.", "2.0.")) else None,
            "retry_failed_turn": True,
            "no_global_sync": True,
            "execute": True,
        }
        return session.cli(ctx, "turn", "run-once", **usual | options)

    # Rivals, under `soft_claim`. The lease verbs are inherited.

    def add(self, todo: str, claim: str | None = None, **traits: Any) -> Reply:  # type: ignore[override]
        if not claim:
            return super().add(todo, **traits)
        work = {"role": "agent", "task_class": "advancement_task", "claimed_by": claim}
        payload = self.command("todo", "add", text=todo, **work)
        self.ctx.memo[todo] = payload["todo_id"]
        return done(payload)

    def reword(self, todo: str) -> Reply:
        return self._edit("update", todo, text=todo + turn_records.REWORDED)

    def reassign(self, todo: str, to: str) -> Reply:
        return self._edit("update", todo, claimed_by=to)

    def withdraw(self, todo: str) -> Reply:
        return self._edit("supersede", todo, reason="moot")

    def make_last(self, todo: str) -> Reply:
        return self._edit("update", todo, no_follow_up=True, reason="nothing follows")

    def _edit(self, verb: str, todo: str, **change: Any) -> Reply:
        return done(
            self.command("todo", verb, todo_id=self.ctx.memo[todo], agent_id=self.ctx.actor, **change)
        )

    # The operator and the observer.

    def soften(self) -> Reply:
        return done(self.command("handoff-mode", "set", mode="soft_claim"))

    def quota(self, slots: int) -> Reply:
        return done(self.command("configure-goal", quota_compute=slots / 100, execute=True))

    def rework(self, answer: str) -> Reply:
        _append(turn_script.artifact(self.ctx.store, self.ctx.actor), turn_script.ANSWERS[answer])
        return {"ok": True}

    def review(self, turn: str, drift: bool) -> Reply:
        """File an observer's receipt. It is ok only if LoopX then loads it."""
        from loopx.capabilities.progress_review import context, receipt

        [journal, *_] = turn_records.journals(self.ctx.store, turn)
        identity = journal["plan"]["transaction"]["settlement_plan"]["identity"]
        filed, runtime = advice(turn, identity, drift, self.ctx.now()), self.ctx.store / "runtime"
        receipt.write_progress_review_receipt(runtime, goal.GOAL, filed)
        loaded = context.external_progress_review_context({"id": goal.GOAL, **GOAL_ENTRY}, runtime)
        return {"ok": any(each["event_id"] == filed["event_id"] for each in loaded["receipts"])}


def advice(name: str, run: dict[str, Any], drift: bool, now: int) -> dict[str, Any]:
    """An observer's receipt. `run` holds the ids of the Turn, agent and Todo that it judges."""
    relation, increment = ("off_goal", "no_new_evidence") if drift else ("on_goal", "new_evidence")
    digest = hashlib.sha256(name.encode()).hexdigest()
    return {
        "schema_version": "progress_review_receipt_v0",
        "signal_rule_version": "progress_review_signal_rule_v1",
        "goal_id": goal.GOAL,
        **dict.fromkeys(("event_id", "evidence_id", "contract_revision"), digest),
        "sequence": 0,
        "run": {"generated_at": datetime.fromtimestamp(now, UTC).isoformat()} | run,
        "status": "completed",
        "question_version": "scripted",
        "model": "scripted",
        "judgments": {"choice": {"relation": relation, "increment": increment}},
        "drift_signal": {"noul": None, "choice": drift},
        "label_probability_threshold": 0.6,
        "recorded_at": now,
    }


def reply_to(payload: dict[str, Any]) -> Reply:
    """What a Turn's caller learns from the command's output."""
    effects = payload.get("effects") or {}
    reply = {
        "ok": payload["ok"],
        "status": payload.get("status"),
        "replayed": payload.get("replayed"),
        "ran_host": effects.get("host_invoked"),
        "wrote": effects.get("state_written"),
        "spent": effects.get("quota_spent"),
    }
    if payload["ok"]:
        return reply
    failure = session.failure(payload)
    if "unknown" in failure:
        return failure
    if payload.get("status") == "unavailable":
        failure["error"] = payload["reason"]
    elif "route is not host executable" in failure["detail"]:
        failure["error"] = "not_admitted"
    elif payload.get("result_kind"):
        failure["error"] = payload["result_kind"]
    elif failure["error"] == "no code":
        failure["error"] = failure.pop("detail")
    return reply | failure


def _append(file: Path, line: str) -> None:
    with file.open("a") as stream:
        stream.write(line + "\n")
