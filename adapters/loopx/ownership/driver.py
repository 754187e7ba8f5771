"""Turns each ownership request into one `loopx todo` or `loopx task-lease` command."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..common import bridge, goal, session
from ..common.records import DISTANT_WAIT, lease_of
from ..common.session import Reply

if TYPE_CHECKING:
    from aftercrash import Context


GATE = "decided.lock"
"""A direct request touches this file just before it commits, so that it can be held there."""


class Driver(session.Session):
    @staticmethod
    def preload(ctx: Context) -> None:
        session.preload(ctx, session.TODO_MODULES)
        session.keep_parsers("todo", "task-lease")

    @staticmethod
    def setup(ctx: Context) -> None:
        goal.seed(ctx)

    def add(
        self,
        todo: str,
        status: str = "open",
        reminds: str | None = None,
        excludes: str | None = None,
        requires: Sequence[str] = (),
        after: str | None = None,
        direct: bool = False,
    ) -> Reply:
        payload = self.command(
            "todo",
            "add",
            text=todo,
            role="user" if reminds else "agent",
            task_class="user_action" if reminds else "advancement_task",
            status=status,
            bound_agent=reminds,
            excluded_agent=excludes,
            required_write_scope=list(requires),
            resume_when=after
            and (f"todo_done:{self.ctx.memo[after]}" if after in self.ctx.memo else DISTANT_WAIT),
        )
        if payload["ok"]:
            self.ctx.memo[todo] = payload["todo_id"]
        return self._reply(payload)

    def acquire(self, scopes: Sequence[str], **request: Any) -> Reply:
        return self._lease("acquire", write_scope=list(scopes), **request)

    def renew(self, **request: Any) -> Reply:
        return self._lease("renew", **request)

    def transfer(self, to: str, new_key: str, with_claim: bool, **request: Any) -> Reply:
        receiver: dict[str, Any] = {
            "new_owner": to,
            "new_idempotency_key": new_key,
            "transfer_claim": with_claim,
        }
        return self._lease("transfer", **receiver, **request)

    def release(self, **request: Any) -> Reply:
        return self._lease("release", **request)

    def inspect(self, todo: str) -> Reply:
        return self._run("task-lease", "inspect", todo)

    def claim(self, todo: str, op: int, **proof: Any) -> Reply:
        identity = self._operation("claim", todo, op)
        return self._todo("claim", todo, claimed_by=self.ctx.actor, claim_operation_id=identity, **proof)

    def update(self, note: str, **request: Any) -> Reply:
        return self._update("update", note=f"{self.ctx.actor}: {note}", **request)

    def wait(self, **request: Any) -> Reply:
        return self._update("wait", resume_when=DISTANT_WAIT, **request)

    def defer(self, **request: Any) -> Reply:
        return self._update("defer", status="deferred", resume_when=DISTANT_WAIT, reason="later", **request)

    def block(self, **request: Any) -> Reply:
        return self._update("block", status="blocked", clear_resume_when=True, reason="stuck", **request)

    def reopen(self, **request: Any) -> Reply:
        return self._update("reopen", status="open", clear_resume_when=True, reason="ready", **request)

    def complete(self, **request: Any) -> Reply:
        return self._todo("complete", no_follow_up=True, **request)

    def supersede(self, **request: Any) -> Reply:
        return self._todo("supersede", **request)

    def command(self, *words: str, **options: Any) -> dict[str, Any]:
        return session.cli(self.ctx, *words, goal_id=goal.GOAL, **options)

    def _operation(self, verb: str, todo: str, op: int) -> str:
        return f"{verb}-{op}-by-{self.ctx.actor}-on-{todo.replace(' ', '-')}"

    def _update(self, verb: str, todo: str, op: int, **options: Any) -> Reply:
        return self._todo("update", todo, update_operation_id=self._operation(verb, todo, op), **options)

    def _todo(
        self, verb: str, todo: str, key: str | None = None, version: int | None = None, **more: Any
    ) -> Reply:
        proof: dict[str, Any] = {"task_lease_idempotency_key": key, "task_lease_expected_version": version}
        return self._run("todo", verb, todo, agent_id=self.ctx.actor, **proof, **more)

    def _lease(
        self, verb: str, todo: str, key: str, version: int | None, ttl: int | None = None, **more: Any
    ) -> Reply:
        proof: dict[str, Any] = {"owner": self.ctx.actor, "idempotency_key": key, "expected_version": version}
        return self._run("task-lease", verb, todo, ttl_seconds=ttl, **proof, **more)

    def _run(self, command: str, verb: str, todo: str, direct: bool = False, **options: Any) -> Reply:
        options |= {"goal_id": goal.GOAL, "todo_id": self.ctx.memo[todo]}
        if direct:
            paths = {"root": f"{self.ctx.store}/runtime", "gate": f"{self.ctx.world}/{GATE}"}
            with bridge.watched(self.ctx):
                payload = session.daemon("direct", verb=verb, **paths, **options)
            with self.ctx.fixture("its calls of LoopX's coordination functions"):
                if "not_loaded" in payload:
                    raise ImportError(payload["not_loaded"])
            return self._reply(payload)
        return self._reply(session.cli(self.ctx, command, verb, **options))

    def _reply(self, payload: dict[str, Any]) -> Reply:
        if not payload["ok"]:
            return session.failure(payload)
        if "active" in payload:
            return {
                "ok": True,
                "active": payload["active"],
                "lease": lease_of(payload["lease"], self.ctx.epoch),
            }
        reply = {"ok": True, "result": payload.get("provider_status") or payload["status"]}
        if "lease" in payload or payload.get("missing"):
            reply["lease"] = lease_of(payload.get("lease"), self.ctx.epoch)
        return reply
