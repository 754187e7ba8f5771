"""Reads Todos, journals, the run index and the scripts' log into the shape of the Turn model's view."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from aftercrash import Store
from aftercrash.adapters.loopx.common.authority import Authority, read_authority
from aftercrash.adapters.loopx.ownership import reader as ownership_reader
from aftercrash.adapters.loopx.turn import script as turn_script
from aftercrash.adapters.loopx.turn.records import (
    NAMES,
    REWORDED,
    instance_id,
    journals,
    lines,
    reviews,
    run_index,
)
from aftercrash.model.loopx.ownership.state import AGENTS
from aftercrash.model.loopx.turn.state import PLENTY, TODO_FIELDS

_CHECKS = {"passed": "passed", "failed": "failed", "inconclusive": "no verdict", "unavailable": "no verdict"}


def read(store: Store) -> dict[str, Any]:
    authority = read_authority(store)
    owned = ownership_reader.view(_since_mode_change(authority), store.epoch)
    log, runs = Counter(lines(store.world / turn_script.LOG)), list(effects(store.path))
    names = list(dict.fromkeys(lines(store.world / NAMES)))
    finishers = {todo.get("completion_turn_key") for todo in authority.head["todos"]}
    advised = {json.loads(file.read_bytes())["run"]["turn_instance_id"] for file in reviews(store.path)}
    turns = {
        name: {
            **_journal(store.path, name),
            "host runs": log[f"host {name}"],
            "validator runs": log[f"validator {name}"],
            "finished": instance_id(name) in finishers,
            "writebacks": runs.count(("writeback", instance_id(name))),
            "spends": runs.count(("spend", instance_id(name))),
            "advised": instance_id(name) in advised,
        }
        for name in names
    }
    [entry] = json.loads((store.path / "registry.json").read_bytes())["goals"]
    return {
        "todos": {
            text.removesuffix(REWORDED): {field: todo[field] for field in TODO_FIELDS}
            | {"reworded": text.endswith(REWORDED)}
            for text, todo in owned["todos"].items()
        },
        "turns": turns,
        "artifacts": dict(_artifacts(store.path)),
        "mode": authority.head["handoff_mode"],
        "slots": round(entry["quota"]["compute"] * PLENTY),
        "damage": [*owned["damage"], *dict.fromkeys(_damage(store.path, runs, names))],
    }


def effects(store: Path) -> Iterator[tuple[str, str | None]]:
    """Each writeback and spend, in order, with its Turn's id. A run file that the index lacks is no effect."""
    for run in run_index(store):
        if run["classification"] == "quota_slot_spent":
            yield "spend", run.get("effect_ref", "").partition("#")[0].rpartition(":")[2]
        else:
            yield "writeback", run.get("turn_instance_id")


def _since_mode_change(authority: Authority) -> Authority:
    """A change of mode has an event of another shape, so the chain of events starts anew after it."""
    commits = authority.commits
    last = max(
        (at for at, each in enumerate(commits) if any("handoff_mode" in e for e in each.events)), default=0
    )
    return authority._replace(
        commits=[c._replace(events=[]) if at <= last else c for at, c in enumerate(commits)]
    )


def _journal(store: Path, turn: str) -> dict[str, Any]:
    """Whether an unfinished journal says failed or in progress is `loopx.settlement`'s to judge."""
    journal: dict[str, Any] = next(iter(journals(store, turn)), {"status": "named"})
    return {
        "status": "open" if journal["status"] in ("in_progress", "failed") else journal["status"],
        "result": journal.get("host_result", {}).get("result_kind"),
        "check": _CHECKS.get(journal.get("task_validation", {}).get("status")),
    }


def _artifacts(store: Path) -> Iterator[tuple[str, str]]:
    for agent in AGENTS:
        for last in lines(turn_script.artifact(store, agent))[-1:]:
            yield agent, "right" if last == turn_script.ANSWERS["right"] else "wrong"


def _damage(store: Path, runs: list[tuple[str, str | None]], names: list[str]) -> Iterator[str]:
    for at, (kind, turn) in enumerate(runs):
        if turn not in [instance_id(name) for name in names]:
            yield f"a {kind} belongs to no Turn"
        if kind == "spend" and ("writeback", turn) not in runs[:at]:
            yield "a spend comes before its writeback"
    files = [run["json_path"] for run in run_index(store)]
    if len(set(files)) < len(files) or not all(Path(file).exists() for file in files):
        yield "a run in the index lacks a record of its own"
