"""The report as one page, with no script and no outside file."""

from __future__ import annotations

import math
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from aftercrash.api.scenario import BACKENDS
from aftercrash.report import comparison, lines, text
from aftercrash.run.schema import Report, Result

SHADES = 4
ORDER = ("introduced", "violation", "undetermined", "not repeated", "known", "unchanged", "accepted", "fixed")


class Cell(NamedTuple):
    fired: int
    shade: int
    failed: bool


class Map(NamedTuple):
    """Actions by fault points."""

    actions: list[str]
    rows: dict[str, dict[str, dict[str, Cell]]]
    """By fault, class of point and action."""


def render(report: Report) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["n"] = "{:,}".format
    grid: dict[str, dict[str, list[tuple[int, Result]]]] = defaultdict(lambda: defaultdict(list))
    for number, result in enumerate(report.results, 1):
        grid[result.scenario][result.backend].append((number, result))
    used = {result.backend for result in report.results}
    used |= {what.rpartition(" on ")[2] for what in report.not_qualified} & {*BACKENDS}
    page = environment.get_template("page.html").render(
        report=report,
        grid=grid,
        backends=[*(each for each in BACKENDS if each in used), *sorted(used - {*BACKENDS})],
        findings=sorted(
            comparison.every_finding(report), key=lambda each: ORDER.index(comparison.label(each[1]))
        ),
        targets=list(dict.fromkeys(map(comparison.sides, report.results))),
        map_of=_map,
        pairs=lambda reasons: [f"{what}: {why}" for what, why in reasons.items()],
        lanes_of=lambda finding: sorted({line.actor for line in finding.timeline if line.actor}) or [""],
        comparison=comparison,
        lines=lines,
        text=text,
    )
    return text.printable(page.lstrip())


def _map(result: Result) -> Map:
    failures = (each.counterexample.failure for each in result.findings)
    failed = {fault for failure in failures if failure for fault in failure.faults}
    scale = math.log(max((each.count for each in result.points), default=1) + 1)
    rows: dict[str, dict[str, dict[str, Cell]]] = defaultdict(lambda: defaultdict(dict))
    for each in sorted(
        result.points, key=lambda each: (each.fault, not each.point.startswith("before"), each.point)
    ):
        shade = math.ceil(SHADES * math.log(each.count + 1) / scale)
        hit = f"{each.fault} in {each.action}, {each.point}" in failed
        rows[each.fault][each.point][each.action] = Cell(each.count, shade, hit)
    return Map(sorted({each.action for each in result.points}), rows)
