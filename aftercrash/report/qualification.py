"""The claims and milestones that a report's results declare, each with its evidence or "not qualified"."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from aftercrash.api.claims import Claim, Milestone, claim_of
from aftercrash.findings.finding import Finding
from aftercrash.report import comparison, lines, text
from aftercrash.run.schema import Planted, Qualification, Report, Result
from aftercrash.traces.failure import ANSWERS, RECOVERS

UNCHECKED = "no scenario of this report checks it"


@dataclass
class Case:
    """What speaks for and against one claim or milestone."""

    evidence: list[str] = field(default_factory=list)
    against: list[str] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)
    thin: bool = False
    """Some of the evidence comes from a search that left work undone."""

    def add_run(self, result: Result, what: str) -> None:
        self.evidence.append(f"{_run(result)}: {what}")
        self.note_work_undone(result, text.subject(result))

    def note_work_undone(self, result: Result, where: str) -> None:
        if result.left_work_undone():
            self.thin = True
            self.limits.append(f"{where}: not all was tried: {text.coverage(result)}")

    def judge(self, subject: Claim | Milestone, unchecked: str = UNCHECKED) -> Qualification:
        """`unchecked` is the limit to give where there is neither evidence nor a reason for its lack."""
        judged = Qualification(
            name=subject.name,
            about=subject.about,
            status="not qualified",
            evidence=list(dict.fromkeys(self.evidence)),
            against=list(dict.fromkeys(self.against)),
            limits=list(dict.fromkeys(self.limits)),
        )
        if self.against:
            judged.status = "refuted"
        elif self.evidence:
            judged.status = "partial" if self.thin else "supported"
        if unchecked and not self.evidence and not self.limits:
            judged.limits = [unchecked]
        return judged


def claims(report: Report) -> list[Qualification]:
    parts: list[Result | Planted] = [*report.results, *report.mutants]
    declared: dict[str, Claim] = {}
    for claim in (claim for part in parts for claim in part.declared_claims):
        # A claim that a rule only names gives way to one that a scenario describes.
        if declared.get(claim.name) in (None, Claim(claim.name)):
            declared[claim.name] = claim
    judges = {"compare": _from_comparisons, "mutants": _from_mutants}
    return [judges.get(claim.evidence, _from_properties)(claim, report) for claim in declared.values()]


def milestones(report: Report) -> list[Qualification]:
    """Empty unless some scenario of the report speaks to a milestone."""
    declared = {
        milestone.name: milestone
        for result in report.results
        if result.milestones
        for milestone in result.declared_milestones
    }
    return [_from_runs(milestone, report) for milestone in declared.values()]


def _makes(part: Result | Planted, claim: Claim) -> bool:
    return any(each.name == claim.name for each in part.declared_claims)


def _from_properties(claim: Claim, report: Report) -> Qualification:
    case = Case()
    for result in (each for each in report.results if _makes(each, claim)):
        ours = [each for each in result.properties if each.claim == claim.name and not each.left_open]
        met = sum(each.exercised > 0 for each in ours)
        shortfall = _shortfall(result)
        case.against += _findings(result, claim.name)
        if met and not shortfall:
            case.add_run(result, f"{met} of {len(ours)} properties exercised")
        elif ours:
            reason = shortfall or "none of its properties was exercised"
            case.limits.append(f"{text.subject(result)}: {reason}")
        case.limits += [f"a finding under no claim: {each}" for each in _findings(result, "")]
        if claim.name in result.not_qualified:
            case.limits.append(f"{result.scenario}: {result.not_qualified[claim.name]}")
        if claim.evidence == "progress":
            case.limits += [
                f"{result.scenario}: unmet assumption: {each}" for each in result.unmet_assumptions
            ]
    if claim.evidence == "progress" and case.evidence:
        case.limits.append("a bounded search proves no unbounded liveness")
    return case.judge(claim)


def _from_comparisons(claim: Claim, report: Report) -> Qualification:
    case = Case()
    for result in report.results:
        if not result.comparison or not _makes(result, claim):
            continue
        where = f"{result.scenario} · {result.backend} · {comparison.sides(result)}"
        case.against += [f"{where}: introduced: {each.property}" for each in result.introduced()]
        unsupported = result.comparison.unsupported
        if unsupported or result.errors or result.all_gaps() or result.shard != (1, 1):
            case.limits.append(f"{where}: {unsupported or _shortfall(result, Result.all_gaps)}")
        else:
            case.evidence.append(f"{where}: {comparison.outcome(result)}")
            case.note_work_undone(result, where)
    return case.judge(claim, "aftercrash compare checks it")


def _from_mutants(claim: Claim, report: Report) -> Qualification:
    case, groups, others = Case(), defaultdict(list), set()
    for planted in report.mutants:
        if not _makes(planted, claim):
            others.add(planted.scenario)
            continue
        groups[planted.scenario].append(planted)
        line = f"{planted.scenario}: {planted.outcome}: {planted.name}"
        if planted.outcome == "missed":
            case.against.append(line)
        elif planted.outcome != "caught":
            case.limits.append(line)
    for scenario, group in groups.items():
        if any(each.outcome == "caught" for each in group):
            case.evidence.append(f"{scenario}: {lines.mutant_total(group)}")
    for scenario, names in report.unexercised.items():
        if scenario not in others:
            case.limits.append(f"{scenario}: {len(names)} properties never made to fail")
    return case.judge(claim, "" if groups else "aftercrash mutants checks it")


def _from_runs(milestone: Milestone, report: Report) -> Qualification:
    case = Case()
    results = [each for each in report.results if milestone.name in each.milestones]
    lacking = _lacking(milestone.name, results)
    if lacking:
        case.limits.append(f"no evidence from {'; '.join(lacking)}")
    for result in results:
        case.against += _findings(result, milestone.refuted_by or None)
        case.limits += [f"another finding: {each}" for each in _findings(result) if each not in case.against]
        if shortfall := _shortfall(result):
            case.limits.append(f"{text.subject(result)}: {shortfall}")
        else:
            fired = text.fired(result) or "no faults"
            case.add_run(result, f"{fired}; {text.coverage(result)}")
        case.limits += [f"{result.scenario}: {line.strip()}" for line in text.limit_lines(result)]
        for what, why in report.not_qualified.items():
            if what.startswith(f"{result.scenario} on "):
                case.limits.append(f"{what}: {why}")
    judged = case.judge(milestone)
    if lacking and judged.status == "supported":
        judged.status = "partial"
    return judged


def _lacking(name: str, results: Sequence[Result]) -> list[str]:
    """The scenarios and backends that a milestone rests on, and that these results hold no whole run of."""
    needed = {(each.scenario, each.backend) for each in results}
    for milestone in (each for result in results for each in result.declared_milestones if each.name == name):
        for scenario, backends in milestone.needs.items():
            needed.update((scenario, backend) for backend in backends)
    missing = sorted(needed - {(each.scenario, each.backend) for each in results if not _shortfall(each)})
    return [
        f"{scenario} on {', '.join(backend for _, backend in group)}"
        for scenario, group in groupby(missing, lambda each: each[0])
    ]


def _findings(result: Result, claim: str | None = None) -> Iterator[str]:
    """Its confirmed findings: all, or those under one claim, or with "" those under none."""
    for each in (part for finding in result.findings for part in (finding, *finding.symptoms)):
        if each.reproduced[0] and claim in (None, _claim_broken(result, each)):
            known = " (known)" if each.known else ""
            yield f"{text.subject(result)}: {each.property}{known}"


def _claim_broken(result: Result, finding: Finding) -> str:
    named = {each.name: each.claim for each in result.properties if each.claim}
    progress = finding.property in (ANSWERS.name, RECOVERS.name)
    return named.get(finding.property) or claim_of(result.declared_claims, progress)


def _shortfall(result: Result, gaps: Callable[[Result], list[str]] = Result.gaps) -> str:
    """Why a result is no evidence, if it isn't."""
    if result.errors:
        return "the run ended in an error"
    if result.shard != (1, 1):
        return "one shard qualifies nothing until it is merged"
    return next(iter(gaps(result)), "" if result.search else "a replay qualifies nothing")


def _run(result: Result) -> str:
    cut = ", cut short" if result.budget_cut else ""
    return f"{text.subject(result)} ({result.profile}, seed {result.seed}, {result.traces:,} traces{cut})"
