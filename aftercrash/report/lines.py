"""Any report as plain lines, whichever command made it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from aftercrash.findings.finding import Finding
from aftercrash.report import comparison, text
from aftercrash.run.schema import Planted, Report, Result


def finding_lines(result: Result, finding: Finding, command: str = "") -> Iterator[str]:
    _, *body = text.finding_lines(result, finding, command)
    yield f"{comparison.label(finding).upper()}  {text.subject(result)}"
    yield from body
    if finding.other_side:
        yield f"on the other side: {finding.other_side}"
    if finding.change == "introduced" and not finding.accepted:
        ids = dict.fromkeys(each.id for each in (finding, *finding.symptoms))
        yield from (f"id: {each}" for each in ids)


def saved_finding_lines(result: Result, finding: Finding) -> Iterator[str]:
    """A finding as the files of a report show it."""
    yield from finding_lines(result, finding)
    if finding.command:
        yield "To repeat it, from the folder that holds this report:"
        yield finding.command


def result_lines(result: Result) -> Iterator[str]:
    return comparison.comparison_lines(result) if result.comparison else text.result_lines(result)


def mutant_line(planted: Planted) -> str:
    word = planted.outcome if planted.outcome == "caught" else planted.outcome.upper()
    return f"{word} in {planted.seconds:.1f} s: {planted.name} · {planted.scenario} · {planted.backend}"


def mutant_total(mutants: list[Planted]) -> str:
    counts = Counter(each.outcome for each in mutants)
    others = "".join(f", {count} {word}" for word, count in counts.items() if word != "caught")
    return f"{counts['caught']} of {len(mutants)} mutants caught{others}"


def summary_lines(report: Report) -> Iterator[str]:
    for index, result in enumerate(report.results):
        yield from result_lines(result)
        if result.scenario not in [each.scenario for each in report.results[index + 1 :]]:
            yield from (*text.limit_lines(result), "")
    if report.mutants:
        yield mutant_total(report.mutants)
    for scenario, names in report.unexercised.items():
        yield f"{scenario}: no mutant or recorded defect has made these fail:"
        yield from (f"  {name}" for name in names)
    yield from (f"stale: the accepted change {name} was not met" for name in report.stale)
    yield from (f"not qualified: {what}: {why}" for what, why in report.not_qualified.items())
    yield from (f"error: {error}" for error in report.errors)
    yield from (f"not covered: {note}" for note in report.shortfalls)
    yield report.verdict.upper()
