"""Drives gates, waits and hand-overs through `loopx todo` and `loopx quota should-run`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..common.session import Reply, done
from ..surfaces import driver as surfaces_driver
from ..surfaces.driver import decision


def _scope(name: str) -> str:
    return f"direction:action:{name}"


class Driver(surfaces_driver.Driver):
    def plan(self, todo: str, status: str = "open", needs: Sequence[str] = (), after: Any = None) -> Reply:
        """`after` is a Todo's name, or a time."""
        wait = None
        if after:
            timed = isinstance(after, int)
            wait = f"resume_at:{self.instant(after)}" if timed else f"todo_done:{self.ctx.memo[after]}"
        scopes = list(map(_scope, needs))
        return self.create(todo, status=status, required_decision_scope=scopes, resume_when=wait)

    def ask(self, gate: str, scope: str, todo: str) -> Reply:
        link = {"decision_scope": _scope(scope), "unblocks_todo_id": self.ctx.memo[todo], "blocks_agent": "a"}
        kind = {"role": "user", "task_class": "user_gate", "claimed_by": None}
        return self.create(gate, operation_id=gate.replace(" ", "-"), **kind, **link)

    def decide(self, gate: str, outcome: str, by: str | None = None) -> Reply:
        answer = {"decision_outcome": outcome, "evidence": "asked"}
        return self._change("complete", gate, role="user", agent_id=by, **answer)

    def drop(self, gate: str) -> Reply:
        return self._change("supersede", gate, role="user", agent_id="a", reason="moot")

    def finish(self, todo: str, successor: str | None = None, gate: str | None = None) -> Reply:
        follow: dict[str, Any] = {}
        if successor:
            follow |= {"next_agent_todo": successor, "next_task_class": "advancement_task"}
            follow |= {"next_claimed_by": "a"}
        if gate:
            follow |= {"next_user_todo": gate, "next_user_task_class": "user_gate", "claimed_by": "a"}
        return self._change("complete", todo, agent_id="a", evidence="done", **follow)

    def wake(self) -> Reply:
        """One poll of a scheduler: reopen the Todo that LoopX says is ready, if any."""
        ready = decision(self.should_run())
        if "resume" not in ready:
            return ready
        todo = ready["resume"]
        if not todo:
            return {"woke": None, "ok": True} | ({"blocked": True} if "blocked" in ready else {})
        return {"woke": todo, **self.force(todo)}

    def force(self, todo: str) -> Reply:
        return self._change("update", todo, agent_id="a", status="open", clear_resume_when=True, reason="go")

    def lose_display(self) -> Reply:
        (self.ctx.store / "project" / "STATE.md").unlink(missing_ok=True)
        return {"ok": True}

    def rebuild_display(self) -> Reply:
        revision = self.command("todo", "list")["authority_read"]["provider_revision"]
        return done(self.command("todo", "project-markdown", provider_revision=revision, execute=True))

    def _change(self, verb: str, todo: str, **options: Any) -> Reply:
        if todo not in self.ctx.memo:
            # LoopX made this one, and its caller may never have heard its id.
            listed = self.command("todo", "list")["todos"]
            self.ctx.memo[todo] = next(each["todo_id"] for each in listed if each["title"] == todo)
        return done(self.command("todo", verb, todo_id=self.ctx.memo[todo], **options))
