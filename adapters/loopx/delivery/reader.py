"""Reads the inbox, the transcripts and the service's ledger into the shape of the delivery model's view."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from aftercrash import Store
from aftercrash.adapters.loopx.common.authority import read_authority
from aftercrash.adapters.loopx.common.goal import INBOX
from aftercrash.adapters.loopx.delivery.service import ADDRESS, NEWER_SESSION, SESSION, sends, words
from aftercrash.adapters.loopx.surfaces.setup import turns
from aftercrash.adapters.loopx.turn.records import lines


def read(store: Store) -> dict[str, Any]:
    inbox, sent = store.path / INBOX, sends(store.world)
    messages = {send["key"]: send for send in sent}.values()
    replies = [file for file in inbox.glob("replies/*/*.json") if file.suffixes == [".json"]]
    decisions = [json.loads(file.read_bytes())["decision"] for file in inbox.glob("decisions/*.json")]
    return {
        "requests": len(list(inbox.glob("entries/*/*.json"))),
        "adopted": decisions == ["adopt"],
        "results": {json.loads(file.read_bytes())["text"]: _status(file) for file in sorted(replies)},
        "transcript": _returned(store, SESSION),
        "messages": [each["words"] for each in messages if each["to"] == [ADDRESS, SESSION]],
        "sends": len(sent),
        "elsewhere": _returned(store, NEWER_SESSION)
        + [each["words"] for each in messages if each["to"] != [ADDRESS, SESSION]],
        "todos": [todo["status"] for todo in read_authority(store).head["todos"]],
        **turns(store),
    }


def _status(reply: Path) -> str:
    receipt = reply.with_suffix(".delivery.json")
    status: str = json.loads(receipt.read_bytes())["status"] if receipt.exists() else "queued"
    return status


def _returned(store: Store, session: str) -> list[str]:
    messages = map(json.loads, lines(store.path / "runtime/chat/sessions" / session / "messages.jsonl"))
    return [words(message["text"]) for message in messages if message.get("origin") == "manager_followup"]
