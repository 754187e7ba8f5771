"""`aftercrash merge`: one report from the shards of a run, or from several commands."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from aftercrash.errors import HarnessError
from aftercrash.findings.causes import grouped
from aftercrash.report import lines
from aftercrash.report.files import REPORT, Output, reports_in
from aftercrash.report.folder import alternatives
from aftercrash.report.terminal import draw
from aftercrash.run.results import SUMMED
from aftercrash.run.schema import Origin, PointCount, Report, Result, Tier
from aftercrash.search.trials import RULES, firsts
from aftercrash.traces.counterexample import first_problem

T = TypeVar("T")
COUNTED = ("faults_fired", "faults_unfired", "unmet_assumptions")
MOST_NAMED = 10


def merge_folders(paths: Sequence[Path], folder: Path) -> Report:
    files = list(dict.fromkeys(file.resolve() for path in paths for file in _report_files(path)))
    if set(files) & {file.resolve() for file in reports_in(folder)}:
        raise HarnessError(f"{folder / REPORT} is among the reports to merge; give --out another folder")
    with Output(folder).reporting() as out:
        if not files:
            raise HarnessError(f"there is no {REPORT} to merge in {', '.join(map(str, paths))}")
        report = merge([_read(file) for file in files])
        for result in report.results:
            out.save_findings(result)
            for finding in result.findings:
                if finding.change != "unchanged":
                    draw([*lines.finding_lines(result, finding, out.command_for(result, finding)), ""])
        out.save_report(report)
    draw(lines.summary_lines(report))
    return report


def _report_files(path: Path) -> list[Path]:
    """Where report.json was taken, a run wrote its report beside it. The latest one speaks for the folder."""
    if path.is_dir():
        found = [*path.rglob(REPORT), *path.rglob(alternatives(REPORT))]
        return [file for home in sorted({each.parent for each in found}) for file in _latest(home)]
    return _latest(path.parent) if path.name == REPORT else [path]


def _latest(folder: Path) -> list[Path]:
    reports = reports_in(folder)
    last = max((report.serial for report in reports.values()), default=0)
    return [file for file, report in reports.items() if report.serial == last] or [folder / REPORT]


def merge(reports: Sequence[Report]) -> Report:
    groups: dict[Hashable, list[Result]] = defaultdict(list)
    for result in (result for report in reports for result in report.results):
        _bring_here(result.origin)
        if result.comparison:
            _bring_here(result.comparison.base.origin)
        groups[_run_of(result)].append(result)
    merged = Report(results=[_joined(shards) for shards in groups.values()])
    _doubt_mixed_code(list(groups.values()), merged.results)
    for report in reports:
        merged.not_qualified |= report.not_qualified
        merged.mutants += report.mutants
        merged.errors += report.errors
        merged.shortfalls += report.shortfalls
        for scenario, names in report.unexercised.items():
            merged.unexercised[scenario] = [
                each for each in merged.unexercised.get(scenario, names) if each in names
            ]
    merged.mutants = firsts(
        ((each.scenario, each.backend, each.name, each.target.digest, each.outcome), each)
        for each in merged.mutants
    )
    compared = [each for each in reports if any(result.comparison for result in each.results)]
    for name in dict.fromkeys(name for report in compared for name in report.stale):
        scenario = name.rpartition("/")[0]
        judges = [each for each in compared if any(result.scenario == scenario for result in each.results)]
        if all(name in report.stale for report in judges):
            merged.stale.append(name)
    merged.decide()
    return merged


def _doubt_mixed_code(groups: list[list[Result]], joined: list[Result]) -> None:
    """A shard of other code may be a stale one, and so may its findings. They are shown, and decide nothing."""
    parts: dict[Hashable, list[Result]] = defaultdict(list)
    codes: dict[Hashable, set[Hashable]] = defaultdict(set)
    for shards, result in zip(groups, joined, strict=True):
        first = shards[0]
        if len(shards) < first.shard[1]:
            run = (first.scenario, first.backend, first.shard[1])
            parts[run].append(result)
            codes[run].add((first.code, first.target.digest))
    for result in (each for run, results in parts.items() if len(codes[run]) > 1 for each in results):
        result.shortfalls.append("the shards ran different code, so none of them speaks for the run")
        if result.verdict == "violation":
            result.verdict = "inconclusive"
        if result.comparison and result.comparison.verdict == "violation":
            result.comparison.verdict = "inconclusive"


def _run_of(result: Result) -> Hashable:
    """Shards belong together only if all of this is the same, since it decides their units."""
    base = result.comparison and _run_of(result.comparison.base)
    options = (result.profile, result.seed, result.shard[1], result.plan, result.code, *result.search)
    return result.scenario, result.backend, result.target.version, result.target.digest, options, base


def _joined(shards: list[Result]) -> Result:
    shards = sorted(shards, key=lambda each: each.shard)
    whole, count = shards[0].model_copy(deep=True), shards[0].shard[1]
    numbers = Counter(each.shard[0] for each in shards)
    if repeated := [number for number, times in numbers.items() if times > 1]:
        raise HarnessError(
            f"shard {repeated[0]}/{count} of {whole.scenario} on {whole.backend} is given twice"
        )
    if count == 1:
        return whole
    whole.shard, whole.plan, whole.schedule, whole.code, whole.digests = (1, 1), "", "", "", {}
    _add_counts(whole, shards)
    whole.errors = list(dict.fromkeys(error for each in shards for error in each.errors))
    whole.shortfalls = list(dict.fromkeys(note for each in shards for note in each.shortfalls))
    missing = [
        number for number in range(1, min(count, len(shards) + MOST_NAMED) + 1) if number not in numbers
    ]
    whole.shortfalls += [
        f"shard {number}/{count} is missing, or ran other code or options" for number in missing
    ]
    agree = len({each.schedule for each in shards}) == 1
    for depth in whole.exhaustive:
        depth.complete = (
            0
            if missing or not agree
            else min(
                next((each.complete for each in shard.exhaustive if each.start == depth.start), 0)
                for shard in shards
            )
        )
    whole.set_tiers(_tiers(shards, agree))
    whole.findings = grouped(each for shard in shards for each in shard.findings)
    if whole.comparison:
        parts = [each.comparison for each in shards if each.comparison]
        if not whole.comparison.unsupported:
            whole.comparison.base = _joined([each.base for each in parts])
        whole.comparison.steps_compared = sum(each.steps_compared for each in parts)
        changes = sorted(
            (change for each in parts for change in each.changes), key=lambda each: len(each.trace)
        )
        whole.comparison.changes = firsts((each.id, each) for each in changes)
    whole.decide()
    return whole


def _tiers(shards: list[Result], agree: bool) -> list[Tier]:
    """Shards whose surveys differ have split other work. Then only what one of them did is sure to count once."""
    parts: dict[str, list[Tier]] = defaultdict(list)
    for tier in (tier for shard in shards for tier in shard.counted_tiers()):
        parts[tier.name].append(tier)
    tiers = []
    for name, alike in parts.items():
        counts = [each.done for each in alike]
        done = sum(counts) if agree or name == RULES else max(counts)
        tiers.append(Tier(name=name, done=done, total=max(each.total for each in alike)))
    return tiers


def _add_counts(whole: Result, shards: list[Result]) -> None:
    for name in SUMMED:
        setattr(whole, name, sum(getattr(each, name) for each in shards))
    for name in COUNTED:
        setattr(whole, name, _totals(item for each in shards for item in getattr(each, name).items()))
    whole.search_seconds = round(sum(each.search_seconds for each in shards), 3)
    whole.budget_cut = any(each.budget_cut for each in shards)
    whole.crash_states, whole.recovered_outcomes = (
        len({digest for each in shards for digest in each.digests.get(name, ())})
        for name in ("crash_states", "outcomes")
    )
    points = _totals(((at.action, at.fault, at.point), at.count) for each in shards for at in each.points)
    whole.points = [
        PointCount(action=action, fault=fault, point=point, count=count)
        for (action, fault, point), count in sorted(points.items())
    ]
    properties = [each for shard in shards for each in shard.properties]
    marks = _totals(((each.name, each.required), each.exercised) for each in properties)
    whole.properties = [
        each.model_copy(update={"exercised": marks[each.name, each.required]})
        for each in firsts(((each.name, each.required), each) for each in properties)
    ]


def _totals(counts: Iterable[tuple[T, int]]) -> dict[T, int]:
    totals: dict[T, int] = {}
    for key, count in counts:
        totals[key] = totals.get(key, 0) + count
    return totals


def _read(file: Path) -> Report:
    try:
        report = Report.model_validate_json(file.read_bytes())
    except OSError as error:
        raise HarnessError(f"can't read {file}: {error.strerror}") from None
    except ValidationError as error:
        raise HarnessError(f"{file} is not a report of this release: {first_problem(error)}") from None
    if not (report.results or report.mutants or report.not_qualified or report.errors or report.shortfalls):
        raise HarnessError(f"{file} holds no result")
    report.errors = [f"{file}: {error}" for error in report.errors]
    report.shortfalls = [f"{file}: {note}" for note in report.shortfalls]
    return report


def _bring_here(origin: Origin) -> None:
    """A report from another machine names the checkout there. The working folder stands for it here."""
    there = origin.folder
    for name, path in origin:
        if path and not os.path.exists(path):
            setattr(origin, name, os.path.abspath(os.path.relpath(path, there)))
