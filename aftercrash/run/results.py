"""Turns what a job did and found into its result."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from aftercrash.api.claims import Claim, Milestone, claim_of
from aftercrash.api.contract import Rule
from aftercrash.execute.counts import Counts
from aftercrash.execute.job import Job
from aftercrash.findings.causes import grouped
from aftercrash.findings.finding import Finding
from aftercrash.findings.records import RecordResult
from aftercrash.run.fingerprint import code_digest
from aftercrash.run.schema import Depth, Origin, PointCount, Property, Result, TargetInfo, Tier
from aftercrash.sandbox.files import seccomp
from aftercrash.search.policy import Policy
from aftercrash.traces.trace import CRASH, LEASE_EXPIRY, LOST_RESPONSE

SUMMED = ("traces", "steps", "images", "real_kills", "restarts", "images_checked", "traces_cut_short")
"""The counts that a result holds as they are, and that shards add up."""


@dataclass
class Outcome:
    """All that the workers have handed back for one job."""

    counts: Counts = field(default_factory=Counts)
    findings: list[Finding] = field(default_factory=list)
    records: list[RecordResult] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    shortfalls: list[str] = field(default_factory=list)
    search_seconds: float = 0
    plan: str = ""
    schedule: str = ""
    totals: dict[str, int] = field(default_factory=dict)
    """The size of each tier that counts trials."""
    is_scheduled: bool = False
    """The search got as far as planning its faults."""


def blank_result(job: Job) -> Result:
    scenario, model, installed = job.scenario, job.model, job.installed
    return Result(
        scenario=job.source.name,
        backend=job.backend,
        seed=job.search.seed,
        profile=job.search.profile,
        shard=job.search.shard,
        target=TargetInfo(
            name=installed.name, version=installed.version, digest=installed.digest, spec=installed.spec
        ),
        origin=_origin(job),
        code="" if job.search.shard == (1, 1) else code_digest(job),
        search=list(job.search.kinds),
        bounds=model.bounds,
        leaves_out=list(model.leaves_out),
        supplies=list(scenario.adapter.supplies),
        not_qualified=dict(scenario.not_qualified),
        milestones=list(scenario.milestones),
        declared_claims=_claims(job),
        declared_milestones=_milestones(job),
    )


def _origin(job: Job) -> Origin:
    here, spec, beside = Path.cwd(), job.installed.spec, job.installed.beside
    origin = Origin(folder=str(here), suite=job.source.file)
    if not spec:
        origin.target = beside
    elif os.path.exists(path := os.path.abspath(os.path.expanduser(spec))):
        origin.target = path
    elif beside and "://" not in spec and not spec.startswith("git+"):
        origin.repository = str(here)
    return origin


def _claims(job: Job) -> list[Claim]:
    claims = {each.name: each for each in job.scenario.claims if isinstance(each, Claim)}
    for rule in _rules(job):
        if rule.claim:
            claims.setdefault(rule.claim, Claim(rule.claim))
    return list(claims.values())


def _milestones(job: Job) -> list[Milestone]:
    milestones = {each.name: each for each in job.scenario.claims if isinstance(each, Milestone)}
    for name in job.scenario.milestones:
        milestones.setdefault(name, Milestone(name))
    return list(milestones.values())


def _rules(job: Job) -> list[Rule]:
    rules = list(job.model.rules)
    if job.scenario.judged_after:
        rules.append(job.scenario.judged_after.rule)
    return list(dict.fromkeys(rules))


def result_of(job: Job, blank: Result, outcome: Outcome) -> Result:
    """`blank` is the job's blank result, from before it ran."""
    counts, result = outcome.counts, blank.model_copy(deep=True)
    _add_counts(result, job, counts)
    result.search_seconds, result.plan = round(outcome.search_seconds, 3), outcome.plan
    result.findings, result.records = grouped(outcome.findings), outcome.records
    result.schedule = outcome.schedule
    for depth in [] if outcome.is_scheduled else result.exhaustive:
        depth.complete = 0
    result.set_tiers(
        [Tier(name=name, done=counts.done[name], total=total) for name, total in outcome.totals.items()]
    )
    result.errors = list(outcome.errors)
    result.shortfalls = list(dict.fromkeys([*outcome.shortfalls, *_shortfalls(job, outcome)]))
    whole = result.traces and result.shard == (1, 1) and not (result.budget_cut or outcome.shortfalls)
    only_stored = all(each.failure.wrong[0].startswith("stored") for each in counts.sightings.values())
    if whole and only_stored and not counts.readbacks_changed:
        result.findings = []
        result.errors.append(
            "the readback never changed: either the driver stores nothing, or the reader does not read "
            "the store afresh, or Model.view shows none of the state"
        )
    if counts.changes_read_from_memo and not counts.changes_read_from_store:
        result.errors.append("the reader shows the driver's memo, and not the store; read the store itself")
    result.decide()
    return result


def _shortfalls(job: Job, outcome: Outcome) -> Iterator[str]:
    for each in outcome.findings:
        if not (each.known or each.reproduced[0]):
            yield f"{each.property!r} failed once, and not again in {each.reproduced[1]} tries; it may depend on timing"
    if outcome.counts.images_not_checked and not outcome.counts.images_checked:
        yield "no image was checked, as no sampled kill left the store of its image"
    if set(job.faults) - {LOST_RESPONSE, LEASE_EXPIRY} and (reason := seccomp.missing()):
        yield f"no point in a file was covered, as {reason}"


def _add_counts(result: Result, job: Job, counts: Counts) -> None:
    for name in SUMMED:
        setattr(result, name, getattr(counts, name))
    result.crash_states, result.recovered_outcomes = len(counts.crash_states), len(counts.outcomes)
    result.budget_cut = counts.units_cut_short > 0
    result.faults_fired = {name: counts.times_fired(name) for name in job.faults}
    result.faults_unfired, result.unmet_assumptions = dict(counts.unfired), dict(sorted(counts.gates.items()))
    if CRASH in job.faults and job.search.shard == (1, 1):
        crashed = {fault.verb for fault in counts.fired if fault.kind == CRASH}
        result.never_crashed = sorted(counts.writers - crashed)
    for start, depth in Policy.of(job).depths.items():
        complete = min([depth, *(at - 1 for name, at in counts.undone if name == start)])
        result.exhaustive.append(Depth(start=start, planned=depth, complete=complete))
    points = sorted(
        (each.verb, each.kind, each.place, count) for each, count in counts.fired.items() if each.verb
    )
    result.points = [
        PointCount(action=verb, fault=kind, point=place, count=count) for verb, kind, place, count in points
    ]
    if job.search.shard != (1, 1):
        sets = {"crash_states": counts.crash_states, "outcomes": counts.outcomes}
        result.digests = {name: sorted(each.hex() for each in found) for name, found in sets.items()}
    result.properties = _properties(job, counts)


def _properties(job: Job, counts: Counts) -> list[Property]:
    model, marks = job.model, counts.marks
    # With some of its faults turned off, a scenario is not held to the situations that need them.
    every_fault = set(job.scenario.faults) <= set(job.faults)
    claims = _claims(job)
    safety, progress = claim_of(claims), claim_of(claims, progress=True)
    rules = [rule._replace(claim=rule.claim or safety) for rule in _rules(job)]
    return [
        *(Property(exercised=marks[rule.name], **rule._asdict()) for rule in rules),
        *(Property(name=name, claim=safety, exercised=counts.steps) for name in model.always),
        *(Property(name=name, claim=progress, exercised=marks[name]) for name in model.eventually),
        *(
            Property(name=name, exercised=marks[name], required=every_fault or name in counts.witnessed)
            for name in model.sometimes
        ),
    ]
