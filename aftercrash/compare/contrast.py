"""Says of each finding of one side whether the other side has it too."""

from __future__ import annotations

from typing import Any, Literal

from aftercrash.findings.confirm import Confirmed, confirm, repeated
from aftercrash.findings.finding import Finding
from aftercrash.findings.probe import Answer, Suspect, probe
from aftercrash.run.engine import MOST_FINDINGS, TOO_MANY, Run
from aftercrash.run.workers import Pool, Task
from aftercrash.traces.failure import Sighting

Label = Literal["introduced", "fixed"]


def classify(own: Run, other: Run, pool: Pool, label: Label) -> None:
    """Give each finding of `own` its change. `label` is for those that `other` lacks."""
    findings = [each for each in own.outcome.findings if each.reproduced[0]]
    for finding, answer in zip(findings, _ask(other, pool, *findings), strict=True):
        _mark(finding, answer, label)
    # One finding stands for many traces, and a new cause must not hide behind an old one.
    ours, theirs = own.outcome.counts, other.outcome.counts
    sightings = [each for kind, each in ours.sightings.items() if kind not in theirs.sightings]
    sightings += [each for route, each in ours.failed.items() if route not in theirs.failed]
    for sighting in sorted({each.trace: each for each in sightings}.values(), key=Sighting.size):
        key = sighting.failure.key()
        changes = {each.change for each in findings if each.signature().key() == key}
        full = sum(each.change == label for each in findings) >= MOST_FINDINGS
        if full or changes - {"unchanged"}:
            continue
        (answer,) = _ask(other, pool, sighting)
        differs = answer.has is False or (answer.has is None and not changes)
        if differs and (promoted := _promoted(own, other, pool, sighting, answer)):
            _mark(promoted, answer, label)
            findings.append(promoted)
            own.outcome.findings.append(promoted)
    # Each failure past the engine's limit has now been tried too, unless the verdict was settled without it.
    own.outcome.shortfalls = [each for each in own.outcome.shortfalls if each != TOO_MANY]


def _promoted(own: Run, other: Run, pool: Pool, sighting: Sighting, answer: Answer) -> Finding | None:
    """A sighting as a finding. It stays unreduced if its reduction is one that both sides share."""
    (result,) = pool.map([Task(own.job, confirm, ([sighting], own.records))])
    if isinstance(result, Confirmed):
        result = result.findings[0]
        if _ask(other, pool, result)[0].has != answer.has:
            (result,) = pool.map([Task(own.job, repeated, ([sighting], 0, False))])
    if isinstance(result, Finding) and result.reproduced[0]:
        return result
    own.outcome.shortfalls.append(f"{sighting.failure.property!r} failed on one side, and was not confirmed")
    return None


def _ask(other: Run, pool: Pool, *seen: Finding | Sighting) -> list[Answer]:
    met = {Suspect.of(each)[:2] for each in other.outcome.counts.sightings.values()}
    met |= {Suspect.of(each)[:2] for each in other.outcome.findings if each.reproduced[0]}
    suspects, keys = [Suspect.of(each) for each in seen], {key for _, key in met}
    tasks = [Task(other.job, probe, (each, each.key in keys)) for each in suspects if each[:2] not in met]
    answers = map(_answer_of, pool.map(tasks))
    return [Answer(True) if each[:2] in met else next(answers) for each in suspects]


def _answer_of(result: Any) -> Answer:
    """A task's result, which may be an error."""
    return result if isinstance(result, Answer) else Answer(None, str(result).partition("\n")[0])


def _mark(finding: Finding, answer: Answer, label: Label) -> None:
    if answer.has is None:
        finding.change = "undetermined"
    else:
        finding.change = "unchanged" if answer.has else label
    finding.other_side = answer.why
