"""What a comparison of two targets comes to, and its lines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from aftercrash.findings.finding import Finding
from aftercrash.report.text import fired, not_tried, one_line
from aftercrash.run.schema import Change, Report, Result, TargetInfo

QUIET = ("known", "unchanged", "accepted", "fixed")
"""The labels of findings that need no one's attention."""


def fixed(result: Result) -> list[Finding]:
    findings = result.comparison.base.findings if result.comparison else []
    return [each for each in findings if each.change == "fixed"]


def every_finding(report: Report) -> list[tuple[Result, Finding]]:
    """Each finding with the side that has it: head's, and then those that head has fixed."""
    found = [(result, each) for result in report.results for each in result.findings]
    for result in report.results:
        if result.comparison:
            found += [(result.comparison.base, each) for each in fixed(result)]
    return found


def label(finding: Finding) -> str:
    """The one word for a finding."""
    if finding.accepted:
        return "accepted"
    if finding.change:
        return finding.change
    return "known" if finding.known else "violation" if finding.reproduced[0] else "not repeated"


def name_of(target: TargetInfo) -> str:
    release = f"{target.name} {target.version}" if target.version != "0" else target.name
    plain = target.spec in ("", target.version, f"{target.name}=={target.version}")
    return release if plain else f"{release} ({target.spec})"


def sides(result: Result) -> str:
    """The target, or both of a comparison's."""
    if not result.comparison:
        return name_of(result.target)
    return f"{name_of(result.comparison.base.target)} → {name_of(result.target)}"


def outcome(result: Result) -> str:
    assert result.comparison
    if result.comparison.unsupported:
        return f"not compared: {result.comparison.unsupported}"
    counts = Counter(map(label, [*result.findings, *fixed(result)]))
    counts["changed in behaviour"] = len(result.comparison.changes)
    found = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
    if set(+counts) <= {"unchanged"}:
        none = "no differences" if result.standing() in ("pass", "known") else "not wholly compared"
        found = f"{none}, {found}" if found else none
    return f"{found} · {result.comparison.steps_compared:,} replies and readbacks compared"


def change_lines(changes: Iterable[Change]) -> Iterator[str]:
    for trace, group in groupby(changes, lambda each: each.trace):
        yield f"  changed: {'; '.join(trace)}"
        for each in group:
            note = f"accepted: {each.accepted}" if each.accepted else each.id
            yield one_line(f"    {each.path}: {each.base} → {each.head}  [{note}]")


def comparison_lines(result: Result) -> Iterator[str]:
    assert result.comparison
    yield f"{result.standing().upper()}  {result.scenario} · {result.backend} · {sides(result)}"
    yield f"  {outcome(result)}"
    for name, side in (("base", result.comparison.base), ("head", result)):
        if side.traces:
            yield (
                f"  {name}: {side.traces:,} traces, {side.crash_states:,} crash states "
                f"in {side.search_seconds:.1f} s{', cut short' if side.budget_cut else ''}"
            )
    if result.traces:
        yield f"  faults fired on head: {fired(result) or 'none'} · {result.profile}, seed {result.seed}"
    if untried := not_tried(result):
        yield f"  {untried}"
    for finding in sorted((*result.findings, *fixed(result)), key=lambda each: label(each) in QUIET):
        note = (
            finding.accepted
            or finding.other_side
            or finding.recorded_as
            or f"expected {finding.expected[:60]}"
        )
        yield f"  {label(finding)}: {finding.property} ({note})"
    for finding in result.comparison.base.findings:
        if finding.change == "undetermined":
            yield f"  on base, undetermined on head: {finding.property} ({finding.other_side})"
    yield from change_lines(result.comparison.changes)
    yield from (f"  error: {error}" for error in result.errors)
    yield from (f"  not covered: {gap}" for gap in result.all_gaps())
    yield from (f"  on both sides, {gap}" for gap in result.gaps() if gap not in result.all_gaps())
