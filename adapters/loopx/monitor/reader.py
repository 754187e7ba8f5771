"""Reads a monitor, its successors and its receipts into the shape of the monitor model's view."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from aftercrash import Store
from aftercrash.adapters.loopx.common.authority import read_authority
from aftercrash.adapters.loopx.common.records import lease_of
from aftercrash.adapters.loopx.surfaces.setup import turns
from aftercrash.adapters.loopx.turn.records import run_index


def read(store: Store) -> dict[str, Any]:
    authority = read_authority(store)
    todos, lease = authority.head["todos"], lease_of(next(iter(authority.head["leases"]), None), store.epoch)
    runs = run_index(store.path)
    # A quiet heartbeat leaves a row of this kind too, which names no Todo.
    polls = [run for run in runs if run["classification"] == "quota_monitor_poll" and run.get("todo_id")]
    return {
        "monitors": [
            {
                "status": todo["status"],
                "due": int(datetime.fromisoformat(todo["next_due_at"]).timestamp()) - store.epoch,
                "hash": todo.get("result_hash"),
                "unchanged": int(todo.get("consecutive_no_change") or 0),
                "generation": int(todo.get("material_change_generation") or 0),
                "lease": lease and lease["expires"],
            }
            for todo in todos
            if todo["task_class"] == "continuous_monitor"
        ],
        "successors": [todo["status"] for todo in todos if todo["task_class"] != "continuous_monitor"],
        "receipts": [int(run["turn_instance_id"].removeprefix("beat-")) for run in polls],
        "log agrees": authority.agrees,
        **turns(store),
    }
