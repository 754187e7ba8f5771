"""A scenario's recorded counterexamples: what they make known, and how they run here."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from packaging.version import InvalidVersion, Version
from pydantic import BaseModel

from aftercrash.errors import HarnessError
from aftercrash.execute.bench import Bench
from aftercrash.execute.job import Job
from aftercrash.execute.play import play, replay
from aftercrash.findings.finding import Finding, describe
from aftercrash.findings.reduce import other_sides, with_fewer_faults
from aftercrash.oracle.space import vet_trace
from aftercrash.traces.counterexample import Counterexample, Signature
from aftercrash.traces.failure import Key, Sighting
from aftercrash.traces.trace import Trace


class RecordResult(BaseModel):
    """How a record's own trace ran."""

    name: str
    status: str
    outcome: Literal["fails", "fails in another way", "passes", "not run"]
    note: str = ""
    """Why it was not run."""


@dataclass
class Records:
    by_name: dict[str, Counterexample] = field(default_factory=dict)
    healed: set[str] = field(default_factory=set)
    """The open ones whose own trace passes here, on the backend that it was recorded on."""

    @classmethod
    def for_release(cls, recorded: Mapping[str, Counterexample], release: str) -> Records:
        """On a release that is recorded as good, the same failure is a regression."""
        by_name = dict(recorded)
        for name, each in recorded.items():
            if each.status == "open" and release in each.good:
                by_name[name] = each.model_copy(update={"status": "fixed"})
        return cls(by_name)

    def open(self) -> dict[str, Counterexample]:
        return {name: each for name, each in self.by_name.items() if each.status == "open"}

    def known_keys(self) -> set[Key]:
        return {key for each in self.open().values() for key in each.failure_keys()}

    def known_as(self, sighting: Sighting) -> str:
        """The name of the open record that describes a failure, or ""."""
        seen = Signature.of(sighting)
        return next((name for name, each in self.open().items() if each.describes(seen)), "")

    def new_damage(self, sighting: Sighting) -> set[str]:
        """What is wrong in the store after a known wrong reply, and is not known."""
        seen = Signature.of(sighting)
        alike = [each for each in self.open().values() if seen.key() in each.failure_keys()]
        return min((each.unexplained(seen) for each in alike), key=len, default=set())

    def label(self, finding: Finding, name: str) -> None:
        record = self.by_name[name]
        finding.known, finding.recorded_as, finding.summary = record.status == "open", name, record.summary

    def learn(self, name: str, sighting: Sighting) -> None:
        """Take in how a record's own trace failed here, since this backend has other names for its points."""
        record = self.by_name[name]
        self.by_name[name] = record.model_copy(update={"also": (*record.also, Signature.of(sighting))})


class Replayed(NamedTuple):
    results: list[RecordResult]
    findings: list[Finding]
    known: list[tuple[str, Sighting]]
    """How each open record failed, with its name."""
    sightings: list[Sighting]
    """Failures that are no record's own, and are yet to be confirmed."""
    shortfalls: list[str]


class _NotRun(Exception):
    def __init__(self, why: str, owed: bool) -> None:
        super().__init__(why)
        self.owed = owed
        """The run can't pass without it."""


def replay_records(bench: Bench, records: Records) -> Replayed:
    """Run each record as `aftercrash replay` would, on this backend and release."""
    replayed = Replayed([], [], [], [], [])
    for name, record in records.by_name.items():
        result = RecordResult(name=name, status=record.status, outcome="passes")
        replayed.results.append(result)
        try:
            sighting = _replay(bench, name, record)
        except _NotRun as why:
            result.outcome, result.note = "not run", str(why)
            if why.owed:
                replayed.shortfalls.append(f"the record {name} was not run: {why}")
            continue
        if not sighting:
            continue
        own = record.is_own_failure(Signature.of(sighting))
        result.outcome = "fails" if own else "fails in another way"
        if not own or record.status == "new":
            replayed.sightings.append(sighting)
            continue
        replayed.findings.append(finding := describe(bench.job, sighting, (1, 1)))
        records.label(finding, name)
        if finding.known:
            replayed.known.append((name, sighting))
            replayed.sightings.extend(_beyond(bench, sighting))
    return replayed


def _replay(bench: Bench, name: str, record: Counterexample) -> Sighting | None:
    job, trace, server = bench.job, record.trace(), bench.sandbox.server
    if job.search.faults is not None and (off := trace.fault_kinds() - set(job.faults)):
        raise _NotRun(f"it needs {' and '.join(sorted(off))}, which --faults leaves out", owed=False)
    if trace.loses_power() and server and not server.own:
        raise _NotRun(
            "it would kill a PostgreSQL server that aftercrash did not start", _applies(job, record)
        )
    if bench.past_deadline():
        raise _NotRun("the budget ran out", owed=True)
    try:
        vet_trace(bench.model, trace)
    except HarnessError as error:
        raise _NotRun(str(error), _applies(job, record)) from None
    try:
        played = replay(bench, trace)
    except HarnessError as error:
        if not _predates(job, record):
            raise HarnessError(f"while replaying the record {name}: {error}") from None
        # Such a release may lack a command that the trace uses. This raises if more than that is broken.
        bench.fresh(empty=True)
        raise _NotRun(str(error).partition("\n")[0], owed=False) from None
    if not played.sighting and played.missed is not None:
        raise _NotRun(played.why_missed(trace), _applies(job, record))
    return played.sighting


def _applies(job: Job, record: Counterexample) -> bool:
    """Whether a record must be able to run. Another backend or an older release may lack what it names."""
    return record.backend == job.backend and record.status != "new" and not _predates(job, record)


def _predates(job: Job, record: Counterexample) -> bool:
    with suppress(InvalidVersion):
        return bool(record.bad) and Version(job.installed.version) < min(map(Version, record.bad))
    return False


def _beyond(bench: Bench, sighting: Sighting) -> list[Sighting]:
    """How its trace fails with a fault less, or on another side of a deadline. A wider defect is a new one."""
    traces: list[Trace] = [*with_fewer_faults(sighting.trace), *other_sides(sighting.trace)]
    played = (play(bench, trace, empty=False) for trace in traces if not bench.past_deadline())
    return [each.sighting for each in played if each.sighting]
