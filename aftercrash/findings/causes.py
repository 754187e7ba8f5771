"""Puts the findings that have one cause under one heading.

The harness can't see into the target, so a cause is what a minimal trace points to. A fault that kills or
breaks something points to its call and place. Without one, the rule that was broken is all there is.
"""

from __future__ import annotations

from collections.abc import Iterable

from aftercrash.findings.finding import Finding
from aftercrash.traces.counterexample import Signature
from aftercrash.traces.failure import GENERAL, Fired
from aftercrash.traces.trace import LEASE_EXPIRY, PAUSE


def culprits(signature: Signature) -> set[Fired]:
    """Each fault and the verb that it hit, wherever in that verb."""
    return {each._replace(place="") for each in signature.as_crash().fired()}


def grouped(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each cause, simplest first. The result does not depend on how they were grouped before."""
    every: dict[object, Finding] = {}
    for each in sorted((part for finding in findings for part in _parts(finding)), key=_order):
        identity = each.recorded_as or each.signature(), each.known, bool(each.reproduced[0]), _standing(each)
        every.setdefault(identity, each).add_signatures(each.counterexample.also)
    apart = [each for each in every.values() if not each.is_violation()]
    recorded = [[each] for each in every.values() if each.is_violation() and each.recorded_as]
    groups: list[list[Finding]] = []
    for finding in (each for each in every.values() if each.is_violation() and not each.recorded_as):
        nearest = max(recorded, key=lambda group: _likeness(group[0], finding), default=None)
        if nearest and any(_likeness(nearest[0], finding)):
            nearest.append(finding)
            continue
        joined = [group for group in groups if any(_one_cause(each, finding) for each in group)]
        groups = [group for group in groups if group not in joined]
        groups.append(sorted([finding, *(each for group in joined for each in group)], key=_order))
    return sorted([*apart, *map(_under_first, recorded + groups)], key=_order)


def _parts(finding: Finding) -> list[Finding]:
    """A finding and its symptoms, each by itself again."""
    theirs = {signature for each in finding.symptoms for signature in each.counterexample.signatures()}
    also = tuple(each for each in finding.counterexample.also if each not in theirs)
    alone = {"symptoms": [], "counterexample": finding.counterexample.model_copy(update={"also": also})}
    return [finding.model_copy(update=alone), *(each.model_copy() for each in finding.symptoms)]


def _under_first(group: list[Finding]) -> Finding:
    first, *others = group
    first.symptoms = [each for each in others if each.signature() != first.signature()]
    first.add_signatures([signature for each in others for signature in each.counterexample.signatures()])
    return first


def _likeness(record: Finding, other: Finding) -> tuple[bool, ...]:
    """How near a finding is to the failure of a record that should have passed."""
    ours, theirs = record.signature(), other.signature()
    if _standing(record) != _standing(other):
        return (False,)
    same_rule = ours.property == theirs.property and ours.property not in GENERAL
    one_cause = _one_cause(record, other)
    return one_cause and ours.key() == theirs.key(), one_cause and same_rule, one_cause


def _one_cause(one: Finding, other: Finding) -> bool:
    if _standing(one) != _standing(other):
        return False
    signatures = one.counterexample.signatures(), other.counterexample.signatures()
    return any(_point_alike(ours, theirs) for ours in signatures[0] for theirs in signatures[1])


def _point_alike(one: Signature, other: Signature) -> bool:
    if _breakages(one) or _breakages(other):
        if culprits(one) != culprits(other):
            return False
        return _breakages(one) == _breakages(other) or one.key() == other.key()
    if one.property != other.property or _is_race(one) != _is_race(other):
        return False
    return one.property not in GENERAL or (one.action, culprits(one)) == (other.action, culprits(other))


def _breakages(signature: Signature) -> set[Fired]:
    """The faults that do more than choose the order and the time of the calls."""
    return {each for each in signature.fired() if each.kind not in (PAUSE, LEASE_EXPIRY)}


def _is_race(signature: Signature) -> bool:
    return any(each.kind == PAUSE for each in signature.fired())


def _standing(finding: Finding) -> tuple[str | None, str]:
    """Its part in a comparison. Nothing may hide under a finding that base has too, or that was accepted."""
    return finding.change, finding.accepted


def _order(finding: Finding) -> tuple[bool, int, str, str]:
    saved = finding.counterexample.model_copy(update={"also": ()})
    return finding.known, finding.steps, finding.property, saved.text()
