"""Reads Todos and gates into the shape of the successor model's view."""

from __future__ import annotations

from typing import Any

from aftercrash import Store
from aftercrash.adapters.loopx.common.authority import read_authority
from aftercrash.adapters.loopx.common.records import title
from aftercrash.adapters.loopx.surfaces.setup import turns


def read(store: Store) -> dict[str, Any]:
    authority = read_authority(store)
    records = authority.head["todos"]
    return {
        "todos": {title(each): _todo(each) for each in records if each["role"] == "agent"},
        "gates": {title(each): _gate(each) for each in records if each["role"] == "user"},
        "copies": len(records) - len(set(map(title, records))),
        "log agrees": authority.agrees,
        **turns(store),
    }


def _todo(record: dict[str, Any]) -> dict[str, Any]:
    return {
        "status": record["status"],
        "waits": bool(record.get("resume_when")),
        "needs": sorted(scope["scope_key"] for scope in record.get("required_decision_scopes") or ()),
        "refused": sorted(
            each["decision_scope"]["scope_key"] for each in record.get("decision_scope_outcomes") or ()
        ),
        "by a Turn": (record.get("completion_turn_key") or "").startswith("turn-"),
    }


def _gate(record: dict[str, Any]) -> str:
    """Open, a decision, or dropped."""
    outcome: str = record.get("decision_outcome") or "dropped"
    return outcome if record["status"] == "done" else record["status"]
