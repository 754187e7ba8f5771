"""Writes a run's folder."""

from __future__ import annotations

from pathlib import Path

from aftercrash.counterexample import Counterexample, slug, write
from aftercrash.report.schema import Report
from aftercrash.tally import digest


def save_trace(out: Path, trace: Counterexample, name: str = "") -> str:
    """Write a trace under a name that its reduction will keep, and return its path within `out`."""
    if not name and (failure := trace.failure):
        mark = digest(failure.property, failure.action, failure.wrong).hex()[:6]
        name = f"{slug(trace.scenario)}-{slug(failure.property)}-{mark}"
    file = f"counterexamples/{name}-{trace.backend}.json"
    write(out / file, trace.text())
    return file


def save_report(out: Path, report: Report) -> None:
    write(out / "report.json", report.model_dump_json(indent=1, by_alias=True) + "\n")
