"""A finding as a short report that the target's maintainers can read without knowing aftercrash."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from aftercrash.findings.finding import Finding, Line
from aftercrash.report.command import replay_command
from aftercrash.report.markdown import block, code, prose
from aftercrash.run.schema import Result
from aftercrash.traces.counterexample import Counterexample
from aftercrash.traces.trace import (
    CALLER_ONLY,
    CRASH,
    LOST_RESPONSE,
    PAUSE,
    POWER_LOSS,
    REPLY,
    SHORT_WRITE,
    Fault,
)

FAULTS = {
    CRASH: "Kill every process with SIGKILL, just before",
    LOST_RESPONSE: "Cut the connection once the database has received",
    PAUSE: "Hold it just before",
    POWER_LOSS: "Cut the power, so that unsynced changes are lost, just before",
}
FORMS = {
    CALLER_ONLY: "Kill the calling process alone with SIGKILL, just before",
    SHORT_WRITE: "Let the disk fill halfway through",
    "EIO": "Return EIO from",
    "ENOSPC": "Return ENOSPC from",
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
    if line.seconds is not None:
        when = "" if line.result == "null" else f", {prose(line.result)}"
        return f"Move the clock to {code(f't+{line.seconds}')} seconds{when}."
    if not line.actor:
        return "Cut the power, and start again." if line.injected else "Kill every process, and start again."
    words = f"As {code(line.actor)}: {code(line.action)}."
    if line.injected:
        return f"{words} {_instruction(line.injected.fault())}."
    return words if failed else f"{words} It answers {code(line.result[:200])}."


def _instruction(fault: Fault) -> str:
    if (fault.kind, fault.at) == (LOST_RESPONSE, REPLY):
        return "Let it commit, and drop its reply"
    point = "its reply" if fault.at == REPLY else code(str(fault.at))
    return f"{FORMS.get(fault.how) or FAULTS[fault.kind]} {point}"
