"""Turns sightings into findings: reduced, then matched with the records, and repeated from an empty store."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from aftercrash.execute.bench import Bench
from aftercrash.execute.play import play, replay
from aftercrash.findings.causes import culprits
from aftercrash.findings.finding import Finding, describe
from aftercrash.findings.records import Records
from aftercrash.findings.reduce import (
    other_sides,
    reductions,
    rewritten,
    with_fewer_faults,
    with_milder_faults,
)
from aftercrash.traces.counterexample import Signature
from aftercrash.traces.failure import HANGS, Sighting
from aftercrash.traces.trace import Trace

REPEATS = 3
TRIES_IF_FLAKY = 10
MOST_FORMS = 3
"""How many forms of a flaky failure are tried."""
MOST_UNREPEATED = 2
HANG_PATIENCE = 8


@dataclass
class Confirmed:
    findings: list[Finding] = field(default_factory=list)
    known: list[tuple[str, Sighting]] = field(default_factory=list)
    """Each sighting that an open record describes, with that record's name."""
    out_of_time: bool = False
    """Some sighting could not be judged before the deadline."""


class Reducer:
    """Reduces within the bench's deadline. It remembers its attempts, which many sightings have in common."""

    def __init__(self, bench: Bench, damage: Collection[str] = ()) -> None:
        self._bench = bench
        self.damage = set(damage)
        """What must stay wrong in the store."""
        self.cut_short = False
        self._attempts: dict[Trace, Sighting | None] = {}

    def attempt(self, trace: Trace) -> Sighting | None:
        if trace not in self._attempts:
            if self._bench.past_deadline():
                self.cut_short = True
                return None
            self._attempts[trace] = play(self._bench, trace, empty=False).sighting
        found = self._attempts[trace]
        return found if found and self.damage <= set(found.failure.stored) else None

    def forms(self, sighting: Sighting) -> list[Sighting]:
        """A sighting and its ever smaller forms."""
        with self._impatient(sighting):
            return [sighting, *reductions(sighting, self.attempt)]

    def fewer_faults(self, sighting: Sighting) -> Sighting:
        with self._impatient(sighting):
            return rewritten(sighting, self.attempt, with_fewer_faults)

    def milder_faults(self, sighting: Sighting) -> Sighting:
        with self._impatient(sighting):
            return rewritten(sighting, self.attempt, with_milder_faults)

    @contextmanager
    def _impatient(self, sighting: Sighting) -> Iterator[None]:
        sandbox = self._bench.sandbox
        usual = sandbox.patience
        if sighting.failure.wrong == HANGS:
            sandbox.patience = min(usual, HANG_PATIENCE)
        try:
            yield
        finally:
            sandbox.patience = usual


def confirm(
    bench: Bench, sightings: Sequence[Sighting], records: Records, shown: Collection[str] = ()
) -> Confirmed:
    """The findings among sightings of one failure. The records in `shown` have their findings already."""
    return _Confirmation(bench, records, shown).run(sightings)


def confirm_as_new(bench: Bench, sightings: Sequence[Sighting]) -> Confirmed:
    """A finding for the simplest sighting that repeats. It stays unreduced, or it might become a known one."""
    for sighting in sightings:
        finding = repeated(bench, [sighting], 0, minimal=False)
        if finding.reproduced[0] or bench.past_deadline():
            break
    finding.got += "; that looks like a known finding, but the pinned release passes this trace"
    return Confirmed([finding])


class _Confirmation:
    def __init__(self, bench: Bench, records: Records, shown: Collection[str]) -> None:
        self._bench, self._records, self._shown = bench, records, set(shown)
        self._reducer, self._outcome = Reducer(bench), Confirmed()
        self._waiting: deque[Sighting] = deque()

    def run(self, sightings: Sequence[Sighting]) -> Confirmed:
        self._waiting += sightings
        while self._waiting:
            findings = self._outcome.findings
            if sum(not each.reproduced[0] for each in findings) >= MOST_UNREPEATED:
                break
            if self._bench.past_deadline() and any(each.is_violation() for each in findings):
                self._outcome.out_of_time = True
                break
            self._take(self._waiting.popleft())
        return self._outcome

    def _take(self, first: Sighting) -> None:
        reducer, records = self._reducer, self._records
        reducer.damage = records.new_damage(first)
        # A signature depends on the faults alone, so most sightings need no more than this.
        lean = reducer.fewer_faults(first)
        if self._is_settled(lean):
            return
        # An attempt that failed was a real run, and needs no first repeat.
        if not (real := self._first_repeat(first) if lean is first else lean):
            self._outcome.findings.append(describe(self._bench.job, first, (0, _tries(first))))
            return
        forms = reducer.forms(real)
        if lean is not first:
            forms.insert(0, first)
        # A record may name a fault that a milder one could replace, so it is asked first.
        if not records.known_as(forms[-1]) and (milder := reducer.milder_faults(forms[-1])) is not forms[-1]:
            forms += reducer.forms(milder)
        if self._is_settled(forms[-1]):
            return
        name = records.known_as(forms[-1])
        if (
            not name
            and reducer.cut_short
            and forms[-1].faults
            and first.failure.key() in records.known_keys()
        ):
            self._outcome.out_of_time = True
        elif name:
            self._add_known(name, forms[-1], first)
        else:
            self._add_new(forms, first)

    def _is_settled(self, sighting: Sighting) -> bool:
        """Whether a finding stands for it already. If so, it is noted there."""
        if name := self._records.known_as(sighting):
            if name in self._shown:
                self._outcome.known.append((name, sighting))
            return name in self._shown
        seen = Signature.of(sighting)
        for finding in self._outcome.findings:
            if finding.is_violation() and culprits(finding.signature()) == culprits(seen):
                finding.add_signatures([seen])
                return True
        return False

    def _add_known(self, name: str, sighting: Sighting, first: Sighting) -> None:
        finding = describe(self._bench.job, sighting, (1, 1), first.length(), not self._reducer.cut_short)
        self._records.label(finding, name)
        self._shown.add(name)
        self._outcome.findings.append(finding)
        self._outcome.known.append((name, sighting))

    def _add_new(self, forms: list[Sighting], first: Sighting) -> None:
        reducer = self._reducer
        finding = repeated(self._bench, forms, first.length(), not reducer.cut_short)
        if reducer.damage:
            finding.got += f"; that reply is known, but not: {', '.join(sorted(reducer.damage))}"
        self._outcome.findings.append(finding)
        if finding.reproduced[0]:
            # Once it is recorded, each run tries these. So its file must say whether they fail too.
            others = filter(None, map(reducer.attempt, other_sides(forms[-1].trace)))
            self._waiting += [each for each in others if each.kind() != forms[-1].kind()]

    def _first_repeat(self, sighting: Sighting) -> Sighting | None:
        """The same failure with real faults, and no image."""
        for _ in range(_tries(sighting)):
            if again := _again(self._bench, sighting, empty=False):
                return again
            if self._bench.past_deadline():
                break
        return None


class _Repeats(NamedTuple):
    failed: int
    tried: int
    sighting: Sighting


def repeated(bench: Bench, forms: Sequence[Sighting], reduced_from: int, minimal: bool) -> Finding:
    """The last of a failure's forms, if it repeats each time. Otherwise the one that repeats most often."""
    best = _repeats(bench, forms[-1])
    steady = best.failed == best.tried
    # A step that a lucky attempt dropped may have made the failure likelier, so go back to the longest form.
    for form in [] if steady else forms[:-1][:MOST_FORMS]:
        if bench.past_deadline():
            break
        other = _repeats(bench, form)
        if other.failed / other.tried > best.failed / best.tried:
            best = other
        if best.failed:
            break
    if not best.failed:
        _refuse_stale_memory(bench, forms[0])
    return describe(bench.job, best.sighting, (best.failed, best.tried), reduced_from, minimal and steady)


def _refuse_stale_memory(bench: Bench, sighting: Sighting) -> None:
    what = repr(sighting.failure.property)
    bench.refuse_stale_memory(lambda: bool(_again(bench, sighting, empty=False)), what)


def _repeats(bench: Bench, sighting: Sighting) -> _Repeats:
    """How often it fails in new processes and from an empty store, out of how many tries."""
    count = times = 0
    while times < min(REPEATS if count == times else TRIES_IF_FLAKY, _tries(sighting)):
        bench.sandbox.kill()
        times += 1
        if again := _again(bench, sighting, empty=True):
            sighting, count = again, count + 1
        if count and bench.past_deadline():
            break
    return _Repeats(count, times, sighting)


def _tries(sighting: Sighting) -> int:
    return 1 if sighting.failure.wrong == HANGS else TRIES_IF_FLAKY


def _again(bench: Bench, sighting: Sighting, empty: bool) -> Sighting | None:
    found = replay(bench, sighting.trace, empty).sighting
    return found if found and found.failure.key() == sighting.failure.key() else None
