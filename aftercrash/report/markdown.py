"""The report as a Markdown summary for a pull request. Outside text goes only in code spans and blocks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from aftercrash.report import comparison, lines, text
from aftercrash.run.schema import Report, Result

ROOM = 60_000
"""A GitHub comment holds 65,536 characters."""
MARKS = {"violation": "❌", "error": "❌", "inconclusive": "⚠️", "known": "🟡", "pass": "✅"}


def code(words: str) -> str:
    """One line of text that can't become markup, a link or a mention."""
    words = text.printable(words).replace("\n", "\\n")
    fence = _fence(words, 1)
    return f"{fence} {words} {fence}" if "`" in words or not words.strip() else f"`{words}`"


def prose(words: str) -> str:
    """A sentence from a trace file or a model, with whatever could be markup in code spans."""

    def safe(found: re.Match[str]) -> str:
        risky = found[1] or re.search(r"[\\`*_<>\[\]@#&~|]|://|[^ -~’“”]", found[0])
        return code(found[1] or found[0]) if risky else found[0]

    # A span that the writer made is kept if it stands apart, as two spans that touch would merge.
    return re.sub(r"(?<!\S)`([^`]+)`(?=[.,;:]?(?:\s|$))|\S+", safe, " ".join(words.split()))


def block(content: Iterable[str]) -> str:
    body = text.printable("\n".join(content))
    fence = _fence(body, 3)
    return f"{fence}text\n{body}\n{fence}"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    every = [head, ["---"] * len(head), *rows]
    # In some renderers a backslash before a bar undoes the bar's own escape.
    bar = re.compile(r"(\\?)\|")
    cells = ([bar.sub(lambda found: "\\ " * len(found[1]) + "\\|", cell) for cell in row] for row in every)
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def render(report: Report) -> str:
    parts, size, left_out = [], 0, 0
    for part in _parts(report):
        if size + len(part) > ROOM:
            left_out += 1
        else:
            parts.append(part)
            size += len(part) + 2
    if left_out:
        parts.append(f"{left_out} more parts did not fit here; `report.html` has them all.")
    return "\n\n".join(parts) + "\n"


def _parts(report: Report) -> Iterator[str]:
    yield f"## {MARKS[report.verdict]} aftercrash: {report.verdict}"
    yield from (block([note[:2000]]) for note in (*report.errors, *report.shortfalls))
    if report.results:
        head = ("Scenario", "Backend", "Target", "Verdict", "Findings", "Traces", "Crash states")
        yield table(head, map(_row, report.results))
    untried: dict[str, list[str]] = {}
    for result in report.results:
        if line := text.not_tried(result):
            untried.setdefault(line, []).append(code(result.scenario))
    yield from (f"In {', '.join(dict.fromkeys(names))}, {line}." for line, names in untried.items())
    findings = comparison.every_finding(report)
    for result, finding in sorted(findings, key=lambda each: comparison.label(each[1]) in comparison.QUIET):
        word = comparison.label(finding)
        title = f"**{word.capitalize()}**: {code(finding.property)} on {code(text.subject(result))}"
        body = block(lines.saved_finding_lines(result, finding))
        yield f"{title}\n\n{_folded('The trace', body) if word in comparison.QUIET else body}"
    for result in report.results:
        for note in (*result.errors, *result.all_gaps()):
            yield f"⚠️ {code(text.subject(result))}: {code(note[:500])}"
        if result.comparison and (changes := result.comparison.changes):
            yield f"**Changed behaviour**, where both sides conform, on {code(text.subject(result))}"
            rows = (
                (each.action, each.path, each.base, each.head, each.accepted or each.id) for each in changes
            )
            yield table(
                ("Action", "Where", "Base", "Head", "Id, or why accepted"),
                ([*map(code, row)] for row in rows),
            )
    yield from (f"⚠️ Stale: the accepted change {code(name)} was not met." for name in report.stale)
    if report.mutants:
        yield f"**{lines.mutant_total(report.mutants)}**"
        rows_ = (
            (code(each.name), code(each.scenario), each.outcome, f"{each.seconds:.1f}")
            for each in report.mutants
        )
        yield table(("Mutant", "Scenario", "Outcome", "Seconds"), rows_)
    if qualified := [(prose(each.name), each.status) for each in (*report.claims, *report.milestones)]:
        yield _folded("Claims", table(("Claim", "Status"), qualified))
    scenarios = {result.scenario: result for result in report.results}
    limits = [line for name, result in scenarios.items() for line in (name, *text.limit_lines(result))]
    limits += [f"not qualified: {what}: {why}" for what, why in report.not_qualified.items()]
    if limits:
        yield _folded("Bounds and omissions", block(limits))


def _row(result: Result) -> Sequence[str]:
    verdict = result.standing()
    words = [comparison.label(each) for each in (*result.findings, *comparison.fixed(result))]
    found = ", ".join(f"{words.count(word)} {word}" for word in dict.fromkeys(words)) or "none"
    names = map(code, (result.scenario, result.backend, comparison.sides(result)))
    return (*names, f"{MARKS[verdict]} {verdict}", found, f"{result.traces:,}", f"{result.crash_states:,}")


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _fence(words: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", words))])
