"""Runs Turns under a GoalRef, and recreates their goal with `loopx project recreate-goal`.

`turn run-once` refuses a goal that has an instance id, so only the Python entry reaches the fence.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..common import session
from ..common.goal import GOAL
from ..settlement import driver as settlement_driver
from ..settlement.world import Json

if TYPE_CHECKING:
    from aftercrash import Context


class Driver(settlement_driver.Driver):
    @staticmethod
    def preload(ctx: Context) -> None:
        session.preload(
            ctx, (*settlement_driver.LAZY_MODULES, "control_plane.goals.first_party_host_admission")
        )
        session.keep_parsers("project")

    @staticmethod
    def setup(ctx: Context) -> None:
        settlement_driver.Driver.setup(ctx)
        (ctx.store / "project").mkdir()
        payload = session.cli(
            ctx,
            "project",
            "register",
            project_id="p",
            project_kind="work",
            knowledge_root=ctx.store / "project",
            goal_id=GOAL,
            objective="Take one step.",
            acceptance="The step is taken.",
            next_effect="Take the step.",
            stop_condition="The step is taken.",
            goal_instance_profile="source_session_v1",
            operation_id="register",
        )
        ctx.memo["turn 1"] = payload["goal_ref"]

    def recreate(self) -> Json:
        old = self.ctx.memo["turn 1"]
        payload = session.cli(
            self.ctx, "project", "recreate-goal", **old, operation_id="recreate", execute=True
        )
        if not payload["ok"]:
            return session.failure({"error_code": payload.get("status")} | payload)
        return {"ok": True}

    def run(self, turn: str, retry: bool = False, **script: str) -> Json:
        self.goal_ref = self.ctx.memo.get(turn) or self._current()
        return super().run(turn, retry, **script)

    def plan_keywords(self) -> Json:
        return {"goal_ref": self.goal_ref}

    def run_keywords(self, plan: Json) -> Json:
        from loopx.control_plane.goals.first_party_host_admission import FirstPartyHostGoalAdmission

        where = {"registry_path": self.ctx.store / "registry.json", "goal_id": GOAL}
        return {
            "goal_admission": FirstPartyHostGoalAdmission.for_plan(**where, planned_goal_ref=plan["goal_ref"])
        }

    def _current(self) -> Json:
        from loopx.control_plane.goals.first_party_host_admission import capture_first_party_host_goal_ref

        return dict(
            capture_first_party_host_goal_ref(registry_path=self.ctx.store / "registry.json", goal_id=GOAL)
        )
