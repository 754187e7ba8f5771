"""A stand-in for the messaging service, as LoopX's return pump sees it. It keeps a ledger, and sends nothing."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..turn.records import lines

Json = dict[str, Any]

LEDGER = "service.jsonl"
"""In the world's folder. A line is one call to send."""

SESSION, NEWER_SESSION, ADDRESS = "original", "newer", "lark:om_question"


def sends(world: Path) -> list[Json]:
    return [json.loads(line) for line in lines(world / LEDGER)]


def words(text: str) -> str:
    """A result's own words, less the heading that LoopX puts above them."""
    return text.rpartition("\n")[2]


class Service:
    """Like LoopX's Lark adapter, it derives a send's idempotency key from its address and its text."""

    def __init__(self, world: Path, behaviour: str) -> None:
        self.world, self.behaviour = world, behaviour

    def send_with_attempt(
        self, route: Json, session: Json, turn: Json, text: str, record: Callable[[Json], None]
    ) -> Json:
        if self.behaviour == "down":
            return {"reply_verified": False, "external_write_performed": False}
        to = [route["source_id"], session["session_id"]]
        digest = hashlib.sha256(json.dumps([to, text]).encode()).hexdigest()
        key = f"sha256:{digest}"
        with (self.world / LEDGER).open("a") as ledger:
            ledger.write(json.dumps({"key": key, "to": to, "words": words(text)}) + "\n")
        attempt = {"schema_version": "manager_return_delivery_attempt_v0", "provider": "lark"}
        locator = None if self.behaviour == "no locator" else f"om_{digest[:16]}"
        record({**attempt, "message_ref": locator, "intent_digest": key, "provider_receipt": key})
        self._read_back()
        return {
            "reply_verified": self.behaviour == "up",
            "external_write_performed": True,
            "idempotency_key": key,
        }

    def verify(self, route: Json, session: Json, turn: Json, text: str, attempt: Json) -> Json:
        self._read_back()
        if self.behaviour in ("down", "unreadable"):
            return {"verification_performed": False, "reply_verified": False}
        kept = [] if self.behaviour == "loses messages" else [send["key"] for send in sends(self.world)]
        if attempt["provider_receipt"] in kept:
            return {"verification_performed": True, "reply_verified": True}
        return {
            "verification_performed": True,
            "reply_verified": False,
            "blocker": "provider_message_missing",
        }

    def _read_back(self) -> None:
        if self.behaviour == "times out":
            raise TimeoutError("the service did not answer")
