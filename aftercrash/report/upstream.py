"""A finding as a short report that the target's maintainers can read without knowing aftercrash."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from aftercrash.findings.finding import Finding, Line
from aftercrash.report.command import replay_command
from aftercrash.report.markdown import block, code, prose
from aftercrash.run.schema import Result
from aftercrash.traces.counterexample import Counterexample

FAULTS = {
    r"crash \(caller\) before": "Kill the calling process alone with SIGKILL, just before",
    r"crash before": "Kill every process with SIGKILL, just before",
    r"lost-response": "Let it commit, and drop its reply",
    r"lost database response to": "Cut the connection once the database has received",
    r"pause before": "Hold it just before",
    r"io-error \(short\) at": "Let the disk fill halfway through",
    r"io-error \((\w+)\) at": r"Return \1 from",
    r"power-loss \(\w+\) before": "Cut the power, so that unsynced changes are lost, just before",
}


def render(result: Result, finding: Finding, saved: Counterexample, file_name: str) -> str:
    """`saved` is the trace as it was recorded, and `finding` is how it failed just now."""
    return "\n\n".join(_parts(result, finding, saved, file_name)) + "\n"


def _parts(result: Result, finding: Finding, saved: Counterexample, file_name: str) -> Iterator[str]:
    target, released = result.target, result.target.version != "0"
    name = f"{target.name} {target.version}" if released else result.scenario
    yield f"# {prose(name)} breaks the rule “{prose(finding.property)}”"
    if saved.summary:
        yield prose(saved.summary)
    facts = [f"Seen with the {code(result.backend)} backend."]
    if bad := [each for each in saved.bad if each != "0"]:
        facts.append(f"Fails on {prose(', '.join(bad))}.")
    if good := [each for each in saved.good if each != target.version]:
        facts.append(f"Does not fail on {prose(', '.join(good))}.")
    if saved.credit:
        facts.append(f"Earlier report: {code(saved.credit)}.")
    yield " ".join(facts)
    yield "## Steps, from an empty store"
    yield "\n".join(
        f"{number}. {_sentence(line, failed=number == len(finding.timeline))}"
        for number, line in enumerate(finding.timeline, 1)
    )
    failure = finding.counterexample.failure
    if placed := [each for each in (failure.faults if failure else ()) if ", after " in each]:
        yield f"The last durable change before the fault: {'; '.join(map(code, placed))}."
    yield f"**Expected:** {code(finding.expected)}"
    yield f"**Got:** {code(finding.got)}"
    if result.supplies:
        yield "The test changes none of the package's files. In production's place it supplies:"
        yield "\n".join(f"- {prose(each)}" for each in result.supplies)
    yield "## To repeat it"
    origin, options = result.origin, ["--backend", result.backend]
    if released and not (target.spec or origin.target):
        options += ["--target", f"{target.name}=={target.version}"]
    needed = [code(Path(path).name) for path in (origin.suite, origin.target) if path]
    if needed:
        yield f"The command needs {' and '.join(needed)}, at the paths that it gives."
    yield f"With aftercrash installed, save the trace below as {code(file_name)} and run:"
    yield block([replay_command(result, Path(file_name), options=options)])
    yield block([saved.text().rstrip()])


def _sentence(line: Line, failed: bool) -> str:
    if line.action.startswith("clock"):
        when = "" if line.result == "null" else f", {prose(line.result)}"
        return f"Move the clock to {code(line.action.partition('→ ')[2])} seconds{when}."
    words = (
        f"As {code(line.actor)}: {code(line.action)}."
        if line.actor
        else "Kill every process, and start again."
    )
    for pattern, plain in FAULTS.items():
        if match := re.match(pattern, line.fault):
            point = line.fault[match.end() :].strip()
            if point:
                point = " its reply" if point == "reply" else f" {code(point)}"
            return f"{words} {match.expand(plain)}{point}."
    return words if failed or not line.actor else f"{words} It answers {code(line.result[:200])}."
