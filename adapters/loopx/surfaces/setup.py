"""What the scenarios that go past settlement share: a target with the MCP SDK, and a few helpers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from packaging.version import Version

from aftercrash import Adapter, Store, Subject
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx.turn import reader as turn_reader
from aftercrash.adapters.loopx.turn import records as turn_records
from aftercrash.adapters.loopx.turn import script as turn_script

SUPPLIES = (
    *loopx.SEEDED_GOAL,
    "LoopX's Python children as forks of a warm process, in place of fresh interpreters",
    "the MCP server's binding to its goal and agent, and an App whose return pump does not run by itself",
    "an empty page in place of the App's built front end",
)

NOT_QUALIFIED = {
    "the App's pages in a browser": "only the HTTP API behind them is read",
    "the live Lark service, and LoopX's adapter for it": "they need an account and the network",
}


def adapter(folder: str, read: Callable[[Store], Any], *supplies: str, **more: Any) -> Adapter:
    target = replace(loopx.TARGET, needs=lambda release: ["mcp==1.30.0"])
    return replace(loopx.adapter(folder, read, (*SUPPLIES, *supplies), **more), target=target)


def unsupported(subject: Subject) -> str | None:
    if subject.release < Version("2.1.0"):
        return "the models and drivers that go past settlement are written for 2.1 and later"
    return loopx.unsupported(subject)


def turns(store: Store) -> dict[str, int]:
    """How often a Turn's host has run, and how many slots are spent."""
    log = turn_records.lines(store.world / turn_script.LOG)
    return {
        "host runs": sum(line.startswith("host ") for line in log),
        "spends": sum(kind == "spend" for kind, _ in turn_reader.effects(store.path)),
    }
