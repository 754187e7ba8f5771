"""Asks whether another target has a finding, by running its trace there. The model judges; never the first target."""

from __future__ import annotations

from typing import Any, NamedTuple

from aftercrash.execute.bench import Bench
from aftercrash.execute.play import replay
from aftercrash.execute.tally import order
from aftercrash.findings.confirm import REPEATS, confirm, repeated
from aftercrash.run.engine import MOST_FINDINGS, TOO_MANY, Run
from aftercrash.run.schema import Finding
from aftercrash.run.workers import Pool, Task
from aftercrash.traces.failure import Failure, Sighting
from aftercrash.traces.trace import REPLY, Point, Trace

TRIES_IF_FLAKY = 10
NOWHERE = Point("nowhere")


class Suspect(NamedTuple):
    trace: Trace
    key: tuple[str, str, tuple[str, ...]]
    """The failure's key, with all that was wrong in the store."""
    phases: tuple[str, ...]
    """Of each event, up to the one that failed."""
    flaky: bool = False

    @classmethod
    def of(cls, seen: Finding | Sighting) -> Suspect:
        if isinstance(seen, Finding):
            phases, (count, times) = tuple(each.phase for each in seen.timeline), seen.reproduced
            return cls.of(sighting_of(seen))._replace(phases=phases, flaky=count < times)
        name, action, wrong, _, _, stored = seen.failure
        return cls(seen.trace, (name, action, wrong + stored), tuple(each.phase for each in seen.events))


class Answer(NamedTuple):
    has: bool | None
    """None if the target can't be judged on the trace."""
    why: str = ""


def sighting_of(finding: Finding) -> Sighting:
    """As much of a finding's sighting as a signature is matched on."""
    saved = finding.counterexample.failure
    assert saved
    failure = Failure(
        finding.property, saved.action, saved.wrong, finding.expected, finding.got, saved.stored
    )
    return Sighting(finding.counterexample.trace(), failure, saved.faults, (), shortcut=False)


def probe(bench: Bench, suspect: Suspect, every_point: bool = False) -> Answer:
    """The defect may only have moved. So a fault also tries the other points of its class, or `every_point`."""
    for _ in range(TRIES_IF_FLAKY if suspect.flaky else 1):
        outcome = replay(bench, suspect.trace)
        if outcome.sighting:
            return _likeness(suspect, outcome.sighting)
        if outcome.missed is not None:
            return Answer(None, f"step {outcome.missed + 1} of the trace can't be run there")
    for index, (_, fault) in enumerate(suspect.trace.steps):
        if fault and fault.at != REPLY and (every_point or fault.after):
            anywhere = fault._replace(at=NOWHERE, after="" if every_point else fault.after)
            moved = replay(bench, suspect.trace.but(index, anywhere), empty=False).sighting
            if moved and Suspect.of(moved).key == suspect.key:
                return Answer(True)
    return Answer(False)


def _likeness(suspect: Suspect, met: Sighting) -> Answer:
    further, key = len(met.events) - len(suspect.phases), Suspect.of(met).key
    if key == suspect.key:
        return Answer(True)
    if key[:2] == suspect.key[:2] and not further:
        # Damage that the other side lacks may be a second defect at the same step.
        covered = set(suspect.key[2]) <= set(key[2])
        return (
            Answer(True) if covered else Answer(None, f"the step fails differently there: {met.failure.got}")
        )
    if further > 0 and suspect.phases[-1] != "recovery" and not any(step.fault for step in met.trace.steps):
        return Answer(False)
    return Answer(None, f"the trace breaks another property there: {met.failure.property}")


def answer_of(outcome: Any) -> Answer:
    """A task's outcome, which may be an error."""
    return outcome if isinstance(outcome, Answer) else Answer(None, str(outcome).partition("\n")[0])


def classify(own: Run, other: Run, pool: Pool, label: Any) -> None:
    """Give each finding of `own` its change. `label` is for those that `other` lacks."""
    findings = [each for each in own.result.findings if each.reproduced[0]]
    for finding, answer in zip(findings, _ask(other, pool, *findings), strict=True):
        _mark(finding, answer, label)
    # The engine confirms one finding for each failure, and a new cause must not hide behind an old one.
    shared = {each.kind() for each in other.tally.sightings}
    sightings = [each for each in own.tally.sightings if each.kind() not in shared]
    sightings += [each for route, each in own.tally.failed.items() if route not in other.tally.failed]
    for sighting in sorted({each.trace: each for each in sightings}.values(), key=order):
        key = sighting.failure.key()
        changes = {each.change for each in findings if sighting_of(each).failure.key() == key}
        full = sum(each.change == label for each in findings) >= MOST_FINDINGS
        if full or changes - {"unchanged"}:
            continue
        (answer,) = _ask(other, pool, sighting)
        if answer.has is False or (answer.has is None and not changes):
            for finding in _promoted(own, other, pool, sighting, answer):
                _mark(finding, answer, label)
                findings.append(finding)
                own.result.findings.append(finding)
    # Each failure past the engine's limit has now been tried too, unless the verdict was settled without it.
    own.result.shortfalls = [each for each in own.result.shortfalls if each != TOO_MANY]
    own.result.decide()


def _promoted(own: Run, other: Run, pool: Pool, sighting: Sighting, answer: Answer) -> list[Finding]:
    """A sighting as a finding. It stays unreduced if its reduction is one that both sides share."""
    (outcome,) = pool.map([Task(own.job, confirm, ([sighting], own.known))])
    if isinstance(outcome, list):
        outcome = outcome[0][0]
        if _ask(other, pool, outcome)[0].has != answer.has:
            (outcome,) = pool.map([Task(own.job, repeated, (sighting, REPEATS, sighting.length(), False))])
    if isinstance(outcome, Finding) and outcome.reproduced[0]:
        return [outcome]
    own.result.shortfalls.append(f"{sighting.failure.property!r} failed on one side, and was not confirmed")
    return []


def _ask(other: Run, pool: Pool, *seen: Finding | Sighting) -> list[Answer]:
    met = {Suspect.of(each)[:2] for each in other.tally.sightings}
    met |= {Suspect.of(each)[:2] for each in other.result.findings if each.reproduced[0]}
    suspects, keys = [Suspect.of(each) for each in seen], {key for _, key in met}
    tasks = [Task(other.job, probe, (each, each.key in keys)) for each in suspects if each[:2] not in met]
    answers = map(answer_of, pool.map(tasks))
    return [Answer(True) if each[:2] in met else next(answers) for each in suspects]


def _mark(finding: Finding, answer: Answer, label: Any) -> None:
    finding.change = "undetermined" if answer.has is None else "unchanged" if answer.has else label
    finding.other_side = answer.why
