"""Reads each Turn's journal, and the ledger that its host and providers wrote."""

from __future__ import annotations

import json
from typing import Any

from aftercrash import Store
from aftercrash.adapters.loopx.settlement.world import EFFECTS, LEDGER


def read(store: Store) -> dict[str, Any]:
    ledger = [json.loads(line) for line in (store.world / LEDGER).read_bytes().splitlines()]
    turns: dict[str, Any] = {row["turn"]: {} for row in ledger}
    for file in sorted(store.path.glob("runtime/goals/*/turns/[0-9a-f]*.json")):
        if "." not in file.stem:
            journal = json.loads(file.read_bytes())
            name = journal["plan"]["transaction"]["turn_instance_id"].replace("-", " ")
            turns[f"{name} again" if turns.get(name) else name] = _journal(journal)
    return {
        name: turn | _ledger([row for row in ledger if row["turn"] == name]) for name, turn in turns.items()
    }


def _journal(journal: dict[str, Any]) -> dict[str, Any]:
    phases = journal["completed_phases"]
    checkpoints = {
        "closeout": "terminal_closeout" in journal,
        "spend": "quota_spend" in phases,
        "writeback": "durable_writeback" in phases,
        "validation": "validation" in phases,
        "result": "host_result" in journal,
    }
    return {
        "status": journal["status"],
        "reached": next((name for name, there in checkpoints.items() if there), "start"),
        "intent": " and ".join(EFFECTS[step] for step in journal.get("effect_attempts", ())) or None,
        "attempts": journal.get("host_attempt_count", 0),
    }


def _ledger(rows: list[dict[str, Any]]) -> dict[str, Any]:
    effects = [row["effect"] for row in rows]
    order = ["host", *EFFECTS.values()]
    first_seen = list(dict.fromkeys(effects))
    return {
        "host runs": effects.count("host"),
        **{f"{effect}s": effects.count(effect) for effect in EFFECTS.values()},
        "in order": first_seen == order[: len(first_seen)],
        "written": next((row["result"] for row in rows if row["effect"] == "writeback"), None),
    }
