"""Drives a monitor through `loopx quota should-run` and `loopx quota monitor-poll`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..common import goal
from ..common.session import Reply, done
from ..surfaces import driver as surfaces_driver
from ..surfaces.driver import decision
from ..turn import driver as turn_driver

if TYPE_CHECKING:
    from aftercrash import Context

MONITOR, KEY = "monitor", "watching"


class Driver(surfaces_driver.Driver):
    @staticmethod
    def setup(ctx: Context) -> None:
        goal.seed(ctx, **turn_driver.GOAL_ENTRY)

    def watch(self, due: int, expires: int | None = None) -> Reply:
        kind = {"task_class": "continuous_monitor", "action_kind": "monitor", "watch_only": True}
        times = {"next_due_at": self.instant(due), "expires_at": expires and self.instant(expires)}
        return self.create(MONITOR, target_key="sums", cadence="30m", **kind, **times)

    def lease(self, ttl: int) -> Reply:
        return self.acquire(todo=MONITOR, key=KEY, version=None, ttl=ttl, scopes=())

    def beat(self, beat: int) -> Reply:
        return decision(self.should_run(turn_instance_id=f"beat-{beat}"))

    def poll(
        self,
        beat: int,
        hash: str,
        leased: bool,
        at: int,
        material: bool = False,
        successor: str | None = None,
    ) -> Reply:
        """`at` is when the request was made. LoopX reads that from its clock."""
        return done(
            self.command(
                "quota",
                "monitor-poll",
                agent_id="a",
                runtime_profile="generic_cli",
                todo_id=self.ctx.memo[MONITOR],
                turn_instance_id=f"beat-{beat}",
                result_hash=hash,
                material_change=material,
                next_agent_todo=successor,
                next_action_kind=successor and "sums",
                next_claimed_by=successor and "a",
                task_lease_idempotency_key=leased and KEY,
                task_lease_expected_version=leased and 1,
                execute=True,
            )
        )
