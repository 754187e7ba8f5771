"""The nine claims and the three milestones, each with its evidence or the words "not qualified"."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from aftercrash.api.contract import Rule
from aftercrash.project import catalog
from aftercrash.report import comparison, lines, text
from aftercrash.run.schema import Finding, Qualification, Report, Result
from aftercrash.traces import failure as finding

CLAIMS = {
    "legal internal states": "An illegal state is refused where it would be made.",
    "deterministic decisions": "The same facts give the same decision, with no IO and no clock.",
    "composition safety": "No stale commit, repeated effect or invented receipt, on any prefix.",
    "recovery progress": "Once faults stop, the work completes or stands at a named gate.",
    "base/head agreement": "On the same traces, head breaks nothing that base keeps.",
    "test sensitivity": "A planted fault makes the checks fail.",
    "user-visible continuity": "The result reaches whoever asked, in the original context.",
    "business-error containment": "Output that is well formed but wrong is not accepted.",
    "recovery basis": "An old success does not qualify a changed artifact, verifier, criterion or source.",
}
MILESTONES = {
    "M1": "One typed boundary refuses illegal states.",
    "M2": "Ownership, writeback and settlement recover in sequence.",
    "M3": "The next work is scheduled, and the result is delivered to its original context.",
}
_ONLY_CLAIM = {"M1": "legal internal states"}
"""A scenario may serve several milestones, and few of its findings speak against this one."""
_ENGINE_CLAIMS = {each.name: each.claim for each in vars(finding).values() if isinstance(each, Rule)}


def claims(report: Report) -> list[Qualification]:
    special = {"base/head agreement": _agreement, "test sensitivity": _sensitivity}
    return [special.get(name, _claim)(name, report) for name in CLAIMS]


def milestones(report: Report) -> list[Qualification]:
    """Empty unless some scenario of the report speaks to a milestone."""
    declared = any(result.milestones for result in report.results)
    return [_milestone(name, report) for name in MILESTONES] if declared else []


def _claim(name: str, report: Report) -> Qualification:
    evidence, against, limits = list[str](), list[str](), list[str]()
    for result in report.results:
        ours = [each for each in result.properties if each.claim == name and not each.left_open]
        met = sum(each.exercised > 0 for each in ours)
        against += _findings(result, name)
        if met and not _shortfall(result):
            evidence.append(f"{_run(result)}: {met} of {len(ours)} properties exercised")
        elif ours:
            limits.append(
                f"{text.subject(result)}: {_shortfall(result) or 'none of its properties was exercised'}"
            )
        if name in result.not_qualified:
            limits.append(f"{result.scenario}: {result.not_qualified[name]}")
        if name == "recovery progress":
            limits += [f"{result.scenario}: unmet assumption: {gate}" for gate in result.unmet_assumptions]
    if name == "recovery progress" and evidence:
        limits.append("a bounded search proves no unbounded liveness")
    return _judged(
        name, evidence, against, limits or ["no scenario of this report checks it"] * (not evidence)
    )


def _agreement(name: str, report: Report) -> Qualification:
    evidence, against, limits = list[str](), list[str](), list[str]()
    for result in (each for each in report.results if each.comparison):
        assert result.comparison
        where = f"{result.scenario} · {result.backend} · {comparison.sides(result)}"
        against += [f"{where}: introduced: {each.property}" for each in comparison.introduced(result)]
        if (
            result.comparison.unsupported
            or result.errors
            or comparison.gaps(result)
            or result.shard != (1, 1)
        ):
            limits.append(f"{where}: {result.comparison.unsupported or _shortfall(result, lines.gaps)}")
        else:
            evidence.append(f"{where}: {comparison.outcome(result)}")
    return _judged(name, evidence, against, limits or ["aftercrash compare checks it"] * (not evidence))


def _sensitivity(name: str, report: Report) -> Qualification:
    groups = defaultdict(list)
    for planted in report.mutants:
        groups[planted.scenario].append(planted)
    evidence = [
        f"{scenario}: {lines.mutant_total(group)}"
        for scenario, group in groups.items()
        if any(each.outcome == "caught" for each in group)
    ]
    against = [f"{each.scenario}: missed: {each.name}" for each in report.mutants if each.outcome == "missed"]
    limits = [
        *(
            f"{each.scenario}: {each.outcome}: {each.name}"
            for each in report.mutants
            if each.outcome in ("error", "inconclusive")
        ),
        *(
            f"{scenario}: {len(names)} properties never made to fail"
            for scenario, names in report.unexercised.items()
        ),
    ]
    return _judged(name, evidence, against, limits or ["aftercrash mutants checks it"] * (not groups))


def _milestone(name: str, report: Report) -> Qualification:
    evidence, against, limits = list[str](), list[str](), list[str]()
    for result in (each for each in report.results if name in each.milestones):
        against += _findings(result, _ONLY_CLAIM.get(name, ""))
        limits += [f"another finding: {each}" for each in _findings(result) if each not in against]
        if not _shortfall(result):
            fired = text.fired(result) or "no faults"
            evidence.append(f"{_run(result)}: {fired}; exhaustive: {text.coverage(result)}")
        else:
            limits.append(f"{text.subject(result)}: {_shortfall(result)}")
        limits += [f"{result.scenario}: {line.strip()}" for line in text.limit_lines(result)]
        limits += [
            f"{what}: {why}"
            for what, why in report.not_qualified.items()
            if what.startswith(f"{result.scenario} on ")
        ]
    if not (evidence or limits):
        return _judged(name, [], [], ["no scenario of this report checks it"])
    lacking = _lacking(name, report)
    judged = _judged(
        name, evidence, against, [f"no evidence from {'; '.join(lacking)}"] * bool(lacking) + limits
    )
    return (
        judged.model_copy(update={"status": "partial"})
        if lacking and judged.status == "supported"
        else judged
    )


def _lacking(name: str, report: Report) -> list[str]:
    """The scenarios and backends that a milestone rests on, and that this report has no whole run of."""
    results = [each for each in report.results if name in each.milestones]
    needed = {(each.scenario, each.backend) for each in results}
    if {each.scenario for each in results} & {source.name for source in catalog.bundled()}:
        scenarios = (each for each in map(catalog.load, catalog.bundled()) if name in each.milestones)
        needed |= {(each.name, backend) for each in scenarios for backend in each.backends}
    missing = sorted(needed - {(each.scenario, each.backend) for each in results if not _shortfall(each)})
    return [
        f"{scenario} on {', '.join(backend for _, backend in group)}"
        for scenario, group in groupby(missing, lambda each: each[0])
    ]


def _judged(
    name: str, evidence: Iterable[str], against: Iterable[str], limits: Iterable[str]
) -> Qualification:
    parts = {"evidence": evidence, "against": against, "limits": limits}
    once = {key: list(dict.fromkeys(items)) for key, items in parts.items()}
    status = "refuted" if once["against"] else "supported" if once["evidence"] else "not qualified"
    about = {**CLAIMS, **MILESTONES}[name]
    return Qualification.model_validate({"name": name, "about": about, "status": status, **once})


def _findings(result: Result, claim: str = "") -> Iterator[str]:
    for each in result.findings:
        if each.reproduced[0] and claim in ("", _claim_of(result, each)):
            yield f"{text.subject(result)}: {each.property}" + " (known)" * each.known


def _claim_of(result: Result, broken: Finding) -> str:
    claims = _ENGINE_CLAIMS | {each.name: each.claim for each in result.properties if each.claim}
    return claims.get(broken.property, "composition safety")


def _shortfall(result: Result, gaps: Callable[[Result], list[str]] = Result.gaps) -> str:
    """Why a result is no evidence, if it isn't."""
    if result.errors:
        return "the run ended in an error"
    if result.shard != (1, 1):
        return "one shard qualifies nothing until it is merged"
    return next(iter(gaps(result)), "" if result.search else "a replay qualifies nothing")


def _run(result: Result) -> str:
    cut = ", cut short" * result.budget_cut
    return f"{text.subject(result)} ({result.profile}, seed {result.seed}, {result.traces:,} traces{cut})"
