"""Runs Turns through LoopX's Python entry, `run_loopx_turn_once`, with its real journal."""

from __future__ import annotations

import functools
import inspect
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ..common import session
from ..common.goal import GOAL
from . import cases
from .world import EFFECTS, LEDGER, OTHER_TODO, TODO, Json, NoAnswer, World

if TYPE_CHECKING:
    from aftercrash import Context

AGENTS = {"turn 1": "a", "turn 2": "a", "turn 3": "b"}
STEPS = {"validation": "validation", **EFFECTS}
LAZY_MODULES = (
    "control_plane.turn_driver.executor",
    "control_plane.work_items.progress_observation",
    "extensions.codex_native_child",
    "usage_goal",
    "usage_ping",
)


class Driver(session.Session):
    @staticmethod
    def preload(ctx: Context) -> None:
        session.preload(ctx, LAZY_MODULES)

    @staticmethod
    def setup(ctx: Context) -> None:
        (ctx.world / LEDGER).touch()

    def run(self, turn: str, retry: bool = False, **script: str) -> Json:
        """Start or resume a Turn. A retry takes its plan from the journal, as `--resume-turn-key` does."""
        plan = self.plan(turn, AGENTS[turn])
        return self.execute(plan, World(self.ctx, turn, script), retry)

    def intrude(self, turn: str, other: str) -> Json:
        """Resume a Turn under its own key, with the plan of another agent or another Todo."""
        plan = self.plan(turn, "c") if other == "agent" else self.plan(turn, AGENTS[turn], OTHER_TODO)
        plan["transaction"]["turn_key"] = self._key(turn)
        return self.execute(plan, World(self.ctx, turn, {}), retry=False)

    def inspect(self, turn: str) -> Json:
        from loopx.control_plane.turn_driver import inspect_loopx_turn_journal

        try:
            seen = inspect_loopx_turn_journal(
                self.ctx.store / "runtime", goal_id=GOAL, agent_id=AGENTS[turn], turn_key=self._key(turn)
            )
        except (RuntimeError, ValueError, TimeoutError) as error:
            return _raised(error)
        decision, recorded = seen.get("recovery_decision", {}), seen.get("recorded_effects", {})
        return {
            "ok": seen["ok"],
            "status": seen["journal_status"],
            "can_continue": decision.get("can_continue"),
            "runs_host": decision.get("reinvoke_host"),
            "ran_host": recorded.get("host_invoked"),
            "wrote": recorded.get("state_written"),
            "spent": recorded.get("quota_spent"),
        }

    def decode(self, group: str) -> Json:
        return cases.decode(self.plan("turn 1", "a"), group)

    def decide(self) -> Json:
        plan = self.plan("turn 1", "a")
        with self.ctx.fixture("its probe of the settlement's purity"):
            return cases.decide(plan)

    def plan_keywords(self) -> Json:
        """For a subclass: more keywords for `build_loopx_turn_plan`."""
        return {}

    def run_keywords(self, plan: Json) -> Json:
        """For a subclass: more keywords for `run_loopx_turn_once`."""
        return {}

    def plan(self, turn: str, agent: str, todo: str = TODO) -> Json:
        from loopx.control_plane.turn_driver import build_loopx_turn_plan

        work = {"todo_id": todo, "text": "Take one step"}
        envelope = {
            "ok": True,
            "schema_version": "loopx_turn_envelope_v0",
            "goal_id": GOAL,
            "agent_id": agent,
            "should_run": True,
            "effective_action": "normal_run",
            "action": {"must_attempt": True, "delivery_allowed": True, "selected_todo": work},
            "user": {"action_required": False},
            "writeback": {"spend_after_validation": True},
            "scheduler": {"action": "run_now"},
            "action_signature": {"matches": True, "source_hash": "sha256:0", "envelope_hash": "sha256:0"},
            "compaction": {"within_budget": True},
        }
        plan: Json = build_loopx_turn_plan(
            envelope,
            host="generic-cli",
            execution_mode="isolated-headless",
            turn_instance_id=turn.replace(" ", "-"),
            **self.plan_keywords(),
        )
        return plan

    def execute(self, plan: Json, world: World, retry: bool) -> Json:
        from loopx.control_plane import turn_driver

        where = {"runtime_root": self.ctx.store / "runtime", "goal_id": GOAL}
        callbacks = {name: call for name, call in world.callbacks().items() if name in _keywords()}
        try:
            if retry:
                with suppress(ValueError):  # There is no journal yet.
                    key = plan["transaction"]["turn_key"]
                    plan = turn_driver.load_loopx_turn_plan_from_journal(**where, turn_key=key)
            reply = _reply(
                turn_driver.run_loopx_turn_once(
                    plan,
                    project=self.ctx.store,
                    timeout_seconds=60,
                    execute=True,
                    retry_failed=retry,
                    **where,
                    **callbacks,
                    **self.run_keywords(plan),
                )
            )
        except KeyboardInterrupt:
            reply = {"ok": False, "status": "cancelled"}
        except NoAnswer:
            reply = {"ok": False, "status": "no answer"}
        except (RuntimeError, ValueError, TimeoutError) as error:
            reply = _raised(error)
        return {"ran_host": world.ran_host} | reply

    def _key(self, turn: str) -> str:
        return str(self.plan(turn, AGENTS[turn])["transaction"]["turn_key"])


@functools.cache
def _keywords() -> frozenset[str]:
    from loopx.control_plane.turn_driver import run_loopx_turn_once

    return frozenset(inspect.signature(run_loopx_turn_once).parameters)


def _reply(payload: Json) -> Json:
    def at(*path: str) -> Any:
        value: Any = payload
        for key in path:
            value = (value or {}).get(key)
        return value

    reply = {
        "ok": payload["ok"],
        "status": "in flight" if at("reason") == "turn_lane_in_flight" else payload["status"],
        "result": payload["result_kind"],
        "replayed": payload["replayed"],
        "ran_host": at("effects", "host_invoked"),
        "wrote": at("effects", "state_written"),
        "spent": at("effects", "quota_spent"),
        "continuation": at("todo_completion", "continuation"),
    }
    if payload["ok"]:
        return reply | {
            "receipts": [STEPS[each["step_kind"]] for each in at("settlement_result", "receipts") or ()]
        }
    return reply | {
        "validation": at("validation", "status"),
        "recovery": at("validation", "recovery_kind"),
        "provider_refused": str(at("settlement_result", "failure", "kind")).endswith("_rejected"),
        "retryable": bool(at("host_failure", "retryable")),
        "attempt": at("host_failure", "attempt"),
        "budget": at("host_failure", "retry", "max_attempts"),
        "detail": at("reason"),
    }


def _raised(error: Exception) -> Json:
    if hasattr(error, "decision"):
        return {"ok": False, "status": "blocked", "detail": error.decision["reason"]}
    code = getattr(error, "diagnostic_code", None) or getattr(error, "code", None) or type(error).__name__
    return {"status": "raised"} | session.failure({"error_code": code, "error": error})
