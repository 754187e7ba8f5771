"""Reads how often a goal was recreated, beside its Turns."""

from __future__ import annotations

import json
from typing import Any

from aftercrash import Store
from aftercrash.adapters.loopx.settlement import reader as settlement_reader


def read(store: Store) -> dict[str, Any]:
    _, registry = json.loads((store.path / "registry.json").read_bytes())
    return {"recreations": len(registry["retired_goal_instances"]), "turns": settlement_reader.read(store)}
