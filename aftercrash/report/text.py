"""Findings and results as plain lines. Text from a target never reaches a terminal as a control code."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from aftercrash.api.scenario import FAULTS
from aftercrash.findings.finding import Finding, Line
from aftercrash.run import older_reports
from aftercrash.run.schema import Result

WIDEST_ACTION, WIDEST_RESULT = 46, 72
LONGEST_ACTION = 200
MOST_PLACES = 3
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def subject(result: Result) -> str:
    target = f" · {result.target.name} {result.target.version}" if result.target.version != "0" else ""
    return f"{result.scenario} · {result.backend}{target}"


def timeline(lines: Sequence[Line], expected: str = "", got: str = "") -> Iterator[str]:
    """The steps of a trace, and under the last of them what was wrong."""
    setup = [line for line in lines[: -1 if expected else None] if line.phase == "setup"]
    if setup:
        yield f"  set-up: {'; '.join(line.action for line in setup)}"
    steps = lines[len(setup) :]
    actor = max((len(line.actor) for line in steps), default=0)
    width = max((len(line.action) for line in steps if len(line.action) <= WIDEST_ACTION), default=24)
    for number, line in enumerate(steps, 1):
        results = [f"⚡ {line.fault}"] if line.fault else []
        failed = bool(expected) and number == len(steps)
        if not (failed and line.result in (got, "…")) and not (line.fault and line.result == "no reply"):
            results.append(_shortened(line.result))
        if failed:
            results += [f"expected  {expected}", f"got       {got}"]
        head = f"{number:3}  {line.actor:{actor}}  {line.action:{width}}"
        if len(line.action) > width:
            yield _shortened(one_line(head), LONGEST_ACTION)
            head = ""
        for result in results:
            yield f"{head:{actor + width + 7}}  {one_line(result)}".rstrip()
            head = ""


def finding_lines(result: Result, finding: Finding, command: str, brief: bool = False) -> Iterator[str]:
    yield f"{'KNOWN' if finding.known else 'VIOLATION' if finding.reproduced[0] else 'NOT REPEATED'}  {subject(result)}"
    yield finding.property
    if not brief:
        yield from ("", *timeline(finding.timeline, finding.expected, finding.got), "")
        yield from _symptom_lines(finding)
    size = "1 step" if finding.steps == 1 else f"{finding.steps} steps"
    if finding.reduced_from > finding.steps:
        size += f", from {finding.reduced_from}"
    yield f"{size} · reproduced {finding.reproduced[0]} of {finding.reproduced[1]}"
    if finding.known:
        yield f"recorded as {finding.recorded_as}: {'' if brief else finding.summary}".rstrip(": ")
    elif finding.recorded_as:
        yield f"recorded as fixed, in {finding.recorded_as}: {'' if brief else finding.summary}".rstrip(": ")
    if command:
        yield command


def _symptom_lines(finding: Finding) -> Iterator[str]:
    """The other ways in which a finding showed. Each has its steps, in case its cause is another after all."""
    for symptom in finding.symptoms:
        yield "also:" if symptom.property == finding.property else f"also: {symptom.property}"
        yield from (*timeline(symptom.timeline, symptom.expected, symptom.got), "")
    shown = {each.signature().faults for each in (finding, *finding.symptoms)}
    others = list(
        dict.fromkeys(each.faults for each in finding.counterexample.also if each.faults not in shown)
    )
    yield from (f"also with: {'; '.join(faults) or 'no fault'}" for faults in others[:MOST_PLACES])
    if len(others) > MOST_PLACES:
        yield f"and with {len(others) - MOST_PLACES} more, which its file lists"


def result_lines(result: Result) -> Iterator[str]:
    yield f"{result.verdict.upper()}  {subject(result)}"
    if result.traces:
        yield (
            f"  {result.traces:,} traces, {result.steps:,} steps, {result.crash_states:,} crash states "
            f"({result.recovered_outcomes:,} outcomes) "
            f"in {result.search_seconds:.1f} s · {result.profile}, seed {result.seed}"
        )
        kills = f"{result.real_kills:,} real kills, {result.images_checked:,} of them to check an image"
        yield f"  faults fired: {fired(result) or 'none'} · {kills}"
    if result.tiers or (result.traces and result.exhaustive and result.shard == (1, 1)):
        yield f"  {coverage(result)}"
    yield from record_lines(result)
    if untried := not_tried(result):
        yield f"  {untried}"
    if result.never_crashed:
        yield f"  never crashed: {', '.join(result.never_crashed)}"
    if result.faults_unfired:
        unfired = ", ".join(f"{name} {count}" for name, count in result.faults_unfired.items())
        yield f"  planned but not fired: {unfired}"
    if result.budget_cut and result.traces:
        yield "  the search was cut short"
    if result.traces_cut_short:
        yield f"  {result.traces_cut_short:,} traces ended early, at a finding"
    yield from (
        f"  unmet assumption: {gate} ({count:,} traces)" for gate, count in result.unmet_assumptions.items()
    )
    yield from (f"  error: {error}" for error in result.errors)
    if result.verdict != "error":
        yield from (f"  not covered: {gap}" for gap in result.gaps())


def record_lines(result: Result) -> Iterator[str]:
    found = {each.recorded_as for each in result.findings}
    for each in result.records:
        if each.outcome == "not run":
            yield f"  not replayed: {each.name}: {each.note}"
        elif each.outcome == "fails in another way":
            yield f"  fails, but not as recorded: {each.name}"
        elif each.outcome == "passes" and each.status == "open" and each.name not in found:
            yield f"  fixed here: {each.name}"


def limit_lines(result: Result) -> Iterator[str]:
    """What a pass of a scenario means, on any backend."""
    left_open = [each.name for each in result.properties if each.left_open]
    parts = {"bounds": [result.bounds], "leaves out": result.leaves_out, "left open": left_open}
    parts |= {"supplied by the adapter": result.supplies, "not qualified": list(result.not_qualified)}
    yield from (f"  {label}: {'; '.join(items)}" for label, items in parts.items() if any(items))


def fired(result: Result) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in result.faults_fired.items())


def not_tried(result: Result) -> str:
    """Names the faults that a result says nothing about, if it ran at all."""
    names = [name for name in FAULTS if name not in result.faults_fired]
    if not (names and result.traces):
        return ""
    return f"not tried: {', '.join('pause (races)' if name == 'pause' else name for name in names)}"


def coverage(result: Result) -> str:
    """Each tier, as done of total. A report of 0.1.0 has only its depths."""
    if result.tiers:
        counted = result.counted_tiers()
        # A survey that was not finished may have missed kinds of step.
        may_grow = counted[1:] if counted and counted[0].done < counted[0].total else []
        parts = (
            f"{each.name} {each.done:,}/{each.total:,}{'+' if each in may_grow else ''}"
            for each in result.tiers
        )
        return " · ".join(parts)
    return older_reports.depths((each.start, each.complete, each.planned) for each in result.exhaustive)


def _shortened(text: str, most: int = WIDEST_RESULT) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def one_line(text: str) -> str:
    return text.replace("\n", "\\n")
