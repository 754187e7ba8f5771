"""Writes a run's folder."""

from __future__ import annotations

import re
from itertools import count
from pathlib import Path

from aftercrash.execute.tally import digest
from aftercrash.run.schema import Report, Result
from aftercrash.traces.counterexample import Counterexample, slug, write


def failure_name(trace: Counterexample) -> str:
    """A name for a trace's failure, which its reduction will keep."""
    assert trace.failure
    failure = trace.failure
    return f"{slug(failure.property)}-{digest(failure.property, failure.action, failure.wrong).hex()[:6]}"


def trace_file(trace: Counterexample, name: str = "") -> str:
    name = re.sub(r"[^\w.+-]", "-", name) or f"{slug(trace.scenario)}-{failure_name(trace)}"
    return f"counterexamples/{name}-{trace.backend}.json"


def save_trace(out: Path, trace: Counterexample, name: str = "") -> str:
    """Write a trace, and return its path within `out`."""
    file = trace_file(trace, name)
    write(out / file, trace.text())
    return file


def save_findings(out: Path, result: Result) -> None:
    """Write each finding of a finished result to a file of its own, and those that only its base has."""
    on_base = result.comparison.base.findings if result.comparison else []
    taken: set[str] = set()
    for finding in (*result.findings, *(each for each in on_base if each.change != "unchanged")):
        stem = trace_file(finding.counterexample, finding.recorded_as).removesuffix(".json")
        files = (f"{stem}{f'-{number}' * (number > 1)}.json" for number in count(1))
        finding.file = next(each for each in files if each not in taken)
        taken.add(finding.file)
        write(out / finding.file, finding.counterexample.text())


def save_report(out: Path, report: Report) -> None:
    from aftercrash.report import html, junit, markdown, qualification

    report.claims, report.milestones = qualification.claims(report), qualification.milestones(report)
    write(out / "report.json", report.model_dump_json(indent=1, by_alias=True) + "\n")
    write(out / "junit.xml", junit.render(report))
    write(out / "summary.md", markdown.render(report))
    write(out / "report.html", html.render(report))
