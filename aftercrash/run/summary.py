"""Turns a job's tally into its result."""

from __future__ import annotations

import os
from pathlib import Path

from aftercrash.api.claims import Claim, Milestone, claim_of
from aftercrash.api.contract import Rule
from aftercrash.execute.job import Job
from aftercrash.execute.tally import Tally
from aftercrash.run.fingerprint import code_digest
from aftercrash.run.schema import Depth, Origin, PointCount, Property, Result, TargetInfo
from aftercrash.search.plan import depths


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


def fill(result: Result, job: Job, tally: Tally) -> None:
    counts = tally.counts
    result.traces, result.steps = counts["traces"], counts["steps"]
    result.crash_states, result.recovered_outcomes = len(tally.crash_states), len(tally.outcomes)
    result.skipped_points, result.images_checked = counts["skipped points"], counts["images checked"]
    result.real_kills, result.restarts = counts["real kills"], counts["restarts"]
    result.traces_cut_short, result.budget_cut = counts["traces cut short"], counts["units cut short"] > 0
    result.faults_fired = {name: tally.fired[name] for name in job.faults}
    result.faults_unfired, result.unmet_assumptions = dict(+tally.unfired), dict(sorted(tally.gates.items()))
    if "crash" in job.faults and job.search.shard == (1, 1):
        result.never_crashed = sorted(
            tally.writers - {verb for verb, fault, _ in tally.points if fault == "crash"}
        )
    result.exhaustive = [
        Depth(
            start=start,
            planned=depth,
            complete=min([depth, *(at - 1 for name, at in tally.undone if name == start)]),
        )
        for start, depth in depths(job).items()
    ]
    result.points = [
        PointCount(action=action, fault=fault, point=point, count=count)
        for (action, fault, point), count in sorted(tally.points.items())
    ]
    if job.search.shard != (1, 1):
        sets = {"crash_states": tally.crash_states, "outcomes": tally.outcomes}
        result.digests = {name: sorted(each.hex() for each in found) for name, found in sets.items()}
    result.properties = _properties(job, tally)


def _properties(job: Job, tally: Tally) -> list[Property]:
    model, marks = job.model, tally.marks
    # With some of its faults turned off, a scenario is not held to the situations that need them.
    every_fault = set(job.scenario.faults) <= set(job.faults)
    claims = _claims(job)
    safety, progress = claim_of(claims), claim_of(claims, progress=True)
    rules = [rule._replace(claim=rule.claim or safety) for rule in _rules(job)]
    return [
        *(Property(exercised=marks[rule.name], **rule._asdict()) for rule in rules),
        *(Property(name=name, claim=safety, exercised=tally.counts["steps"]) for name in model.always),
        *(Property(name=name, claim=progress, exercised=marks[name]) for name in model.eventually),
        *(
            Property(name=name, exercised=marks[name], required=every_fault or name in tally.witnessed)
            for name in model.sometimes
        ),
    ]
