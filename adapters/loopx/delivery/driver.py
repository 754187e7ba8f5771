"""Drives a request from a conversation to a worker, and its results back through LoopX's return pump."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..common import goal, session
from ..common.session import Reply, done
from ..surfaces import driver as surfaces_driver
from .service import ADDRESS, NEWER_SESSION, SESSION, Service, words

if TYPE_CHECKING:
    from aftercrash import Context

CHANNELS = {"web": "manager", "lark": "manager.external." + "0" * 24}
QUESTION, WORKER = "question", {"goal_id": goal.GOAL, "agent_id": "a"}


class Driver(surfaces_driver.Driver):
    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self.root, self.registry = ctx.store / "runtime", ctx.store / "registry.json"

    @staticmethod
    def preload(ctx: Context) -> None:
        surfaces_driver.Driver.preload(ctx)
        session.keep_parsers("manager-inbox")

    # The App's side.

    def open(self, chat: str) -> Reply:
        """A conversation with a question in it, a newer one beside it, and a Todo for the work."""
        from loopx.capabilities.manager_context import register_ingress

        chats, channel = self._chats(), CHANNELS[chat]
        manager = {"goal_id": "loopx-manager", "agent_id": "codex", "adapter_kind": "codex_app_server"}
        for name in (SESSION, NEWER_SESSION):
            chats.create_session(session_id=name, upstream_thread_id=name, channel_id=channel, **manager)
        turn, _ = chats.create_turn(SESSION, client_turn_id=QUESTION, message="What is 2 and 2?", origin=chat)
        if chat == "lark":
            source = {
                "channel": channel,
                "sender_id": "owner",
                "message": turn["message"],
                "source_id": ADDRESS,
            }
            register_ingress(self.root, session_id=SESSION, client_turn_id=QUESTION, **source)
            policy = {
                "schema_version": "loopx_manager_context_policy_v1",
                "sources": {channel: {"sender_ids": ["owner"]}},
            }
            (self.root / ".local/manager-context/policy.json").write_text(json.dumps(policy))
        return self.create("sum")

    def ask(self) -> Reply:
        from loopx.capabilities.manager_context import deliver

        chats = self._chats()
        asker = {"session": chats.load_session(SESSION), "turn": chats.turn_for_client(SESSION, QUESTION)}
        receipt = deliver(self.root, self.registry, request=WORKER, source_store=chats, **asker)
        # The conversation keeps the first receipt, and refuses a response with a later one.
        self.ctx.memo.setdefault("receipt", receipt)
        return {"ok": True}

    def pump(self, service: str) -> Reply:
        from loopx.capabilities.manager_context.roundtrip import drain

        drain(self.root, self.registry, self._chats(), Service(self.ctx.world, service))
        return {"ok": True}

    def hang_up(self) -> Reply:
        self._chats().update_session(SESSION, status="closed")
        return {"ok": True}

    def permit(self, granted: bool) -> Reply:
        verb = "grant-delivery-target" if granted else "revoke-delivery-target"
        return done(
            self.command("manager-inbox", verb, agent_id="a", channel_id=CHANNELS["lark"], execute=True)
        )

    # The worker's side.

    def adopt(self) -> Reply:
        """The conversation gets its receipt, and the worker takes the request on."""
        chats = self._chats()
        turn = chats.turn_for_client(SESSION, QUESTION)["turn_id"]
        response = {"message": "Passed on.", "context_handoff_receipt": self._receipt()}
        chats.update_turn(SESSION, turn, status="completing", response=response)
        chats.finalize_managed_turn_completion(SESSION, turn)
        linked = done(self._inbox("link", related_todo_id=self.ctx.memo["sum"]))
        return (
            done(self._inbox("acknowledge", decision="adopt", reason="It is mine."))
            if linked["ok"]
            else linked
        )

    def report(self, result: str, words: str | None = None) -> Reply:
        phase, update = "decision" if result == "progress" else "conclusion", result == "update" and "later"
        return done(self._inbox("report", phase=phase, update_id=update, reply_text=words or result))

    def finish(self) -> Reply:
        return done(
            self.command("todo", "complete", todo_id=self.ctx.memo["sum"], agent_id="a", evidence="4")
        )

    # What a person is shown.

    def by_cli(self) -> Any:
        [row] = self._inbox("status")["rows"]
        return [reply["status"] for reply in row["return_replies"]]

    def mcp_server(self) -> Any:
        from loopx.collaboration_mcp import create_server

        return create_server(self.root, self.registry, goal.GOAL, "a", self.ctx.store / "project")

    def by_mcp(self, call: Callable[..., Any]) -> Any:
        return {"unfinished": len(call("read_context")["unfinished_delegations"]["items"])}

    def by_app(self, get: Callable[..., Any]) -> Any:
        messages = get(f"/api/chat/sessions/{SESSION}")["messages"]
        returned = [message for message in messages if message.get("origin") == "manager_followup"]
        return [[words(each["text"]), each.get("return_delivery", {}).get("status")] for each in returned]

    def _receipt(self) -> Any:
        """An App that died before it got its receipt asks again, which makes no second request."""
        if "receipt" not in self.ctx.memo:
            self.ask()
        return self.ctx.memo["receipt"]

    def _inbox(self, verb: str, **options: Any) -> dict[str, Any]:
        request = self._receipt()["request_id"]
        return self.command("manager-inbox", verb, agent_id="a", request_id=request, **options)

    def _chats(self) -> Any:
        from loopx.chat_store import ChatSessionStore

        return ChatSessionStore(self.root)
