"""The base of the drivers that go past settlement: a Turn driver that can also see what a person is shown."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..common import bridge, goal, session
from ..common.records import title
from ..common.session import Reply, done
from ..turn import driver as turn_driver
from . import children, clients

if TYPE_CHECKING:
    from aftercrash import Context


_MODULES = (
    "loopx.chat_server",
    "loopx.collaboration_mcp",
    "loopx.capabilities.native_chat.transports",
    "loopx.control_plane.status.attention_projection",
    "loopx.extensions.lark.manager_returns",
    "mcp.server.fastmcp",
    "anyio._backends._asyncio",
)
"""What the App and the MCP servers import."""


class Driver(turn_driver.Driver):
    goal_server: Any
    """The MCP server of an agent's goal. Each look forks a process to run it."""

    @staticmethod
    def preload(ctx: Context) -> None:
        turn_driver.Driver.preload(ctx)
        session.keep_parsers("quota")
        chat_server, *_ = [import_module(name) for name in _MODULES]
        # The App hashes all of LoopX as it starts, and that can't change here.
        identity = functools.cache(chat_server.release_runtime_identity)
        identity()
        setattr(chat_server, "release_runtime_identity", identity)  # noqa: B010
        children.install()

        from loopx.goal_mode_mcp import GoalModeMCPConfig, create_fastmcp_server

        binding = {"goal_id": goal.GOAL, "agent_id": "a", "registry": str(ctx.store / "registry.json")}
        config = GoalModeMCPConfig("loopx", "claude_code", "claude_code")
        Driver.goal_server, _ = create_fastmcp_server(config, lambda: binding)
        logging.disable(logging.WARNING)

    @staticmethod
    def setup(ctx: Context) -> None:
        goal.seed(ctx, mode="soft_claim", **turn_driver.GOAL_ENTRY)

    def work(self, turn: str) -> Reply:
        """One whole Turn, on whatever LoopX selects."""
        return self.resume(turn, result="completion")

    def look(self, last: bool = False, servers: bool = True) -> Reply:
        if not servers:
            return {"cli": self.by_cli()}
        ctx = self.ctx
        with bridge.watched(ctx), clients.mcp(ctx, self.mcp_server) as call, clients.app(ctx) as get:
            return {"cli": self.by_cli(), "mcp": self.by_mcp(call), "app": self.by_app(get)}

    # What each surface says of the Todos, and of what comes next. Some drivers look at other things.

    def by_cli(self) -> Any:
        return decision(self.should_run()) | {
            "unfinished": _unfinished(self.command("todo", "list")["todos"])
        }

    def mcp_server(self) -> Any:
        return self.goal_server

    def by_mcp(self, call: Callable[..., Any]) -> Any:
        return decision(call("should_run"))

    def by_app(self, get: Callable[..., Any]) -> Any:
        return _dashboard(get(f"/status.json?goal_id={goal.GOAL}"))

    # Commands.

    def should_run(self, **options: Any) -> dict[str, Any]:
        return self.command("quota", "should-run", agent_id="a", runtime_profile="generic_cli", **options)

    def create(self, todo: str, **traits: Any) -> Reply:
        """Add a Todo: by default, work for agent a."""
        usual = {"role": "agent", "task_class": "advancement_task", "claimed_by": "a"}
        payload = self.command("todo", "add", text=todo, **usual | traits)
        if payload["ok"]:
            self.ctx.memo[todo] = payload["todo_id"]
        return done(payload)

    def instant(self, seconds: int) -> str:
        """The time so long after the start of the trace."""
        return datetime.fromtimestamp(self.ctx.epoch + seconds, UTC).isoformat()


def decision(packet: dict[str, Any]) -> Reply:
    """What `should-run` tells an agent to do, and to ask of the user."""
    # This is how it fails closed when it can't read the goal.
    blocked = {"blocked": True} if packet.get("state") == "blocked_health" else {}
    if "interaction_contract" not in packet:
        return session.failure(packet) | blocked
    contract, selected = packet["interaction_contract"], packet.get("selected_todo")
    resumes = packet["effective_action"] == "successor_replan_required"
    # Work that an open gate does not cover is offered as a fallback.
    runs = (packet["normal_delivery_allowed"] or packet.get("scoped_user_gate_fallback")) and not resumes
    return {
        "run": title(selected) if selected and runs else None,
        "resume": title(selected) if selected and resumes else None,
        "ask": _titles(packet.get("user_todo_summary"), "gate_open_items"),
        "repair": packet["effective_action"].endswith("_repair") or None,
        "needs the user": contract["user_channel"]["action_required"],
        **blocked,
    }


def _dashboard(status: dict[str, Any]) -> Reply:
    if "attention_queue" not in status:
        return session.failure(status)
    # Warnings about the goal, such as a missing display, are items of their own.
    items = status["attention_queue"]["items"]
    item: dict[str, Any] = next((each for each in items if "agent_todos" in each), {})
    agents, users = item.get("agent_todos") or {}, item.get("user_todos") or {}
    return {
        "unfinished": _unfinished([*agents.get("items", ()), *users.get("items", ())]),
        "executable": _titles(agents, "first_executable_items"),
        "resumable": _titles(agents, "deferred_resume_candidates"),
        "due": _titles(agents, "monitor_due_items"),
    }


def _titles(summary: dict[str, Any] | None, lane: str) -> list[str]:
    return sorted(map(title, (summary or {}).get(lane, ())))


def _unfinished(todos: list[dict[str, Any]]) -> list[str]:
    return sorted(f"{title(todo)}: {todo['status']}" for todo in todos if todo["status"] != "done")
