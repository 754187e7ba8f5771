"""Turns sightings into findings: reduced, then matched with the records, and repeated from an empty store."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from aftercrash.errors import HarnessError
from aftercrash.execute.bench import Bench
from aftercrash.execute.judge import RaisedWithNoFault
from aftercrash.execute.play import play, replay
from aftercrash.findings.causes import culprits
from aftercrash.findings.finding import Finding, describe
from aftercrash.findings.records import Records
from aftercrash.findings.reduce import other_sides
from aftercrash.findings.reducer import Reducer
from aftercrash.traces.counterexample import Signature
from aftercrash.traces.failure import HANGS, Sighting

REPEATS = 3
TRIES_IF_FLAKY = 10
MOST_TRIES, SECONDS_FOR_A_RARE_FAILURE = 100, 5
"""A failure that has not come again is tried this often, if that is quick."""
TRIES_FOR_LUCK = 20
"""A failure that comes half of the time repeats three times running in one run of eight."""
MOST_FORMS = 3
"""How many forms of a flaky failure are tried."""
MOST_UNREPEATED = 2


@dataclass
class Confirmed:
    findings: list[Finding] = field(default_factory=list)
    known: list[tuple[str, Sighting]] = field(default_factory=list)
    """Each sighting that an open record describes, with that record's name."""
    out_of_time: bool = False
    """Some sighting could not be judged before the deadline."""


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


def explained_raise(bench: Bench, raised: RaisedWithNoFault) -> HarnessError:
    """An exception that the same calls don't always cause is no refusal that the driver forgot to catch."""
    count = 0
    for _ in range(TRIES_IF_FLAKY):
        try:
            play(bench, raised.trace)
        except RaisedWithNoFault:
            count += 1
        if bench.past_deadline():
            return raised
    if count == TRIES_IF_FLAKY:
        return raised
    return HarnessError(
        f"{raised.what}, with no fault. It did so again in {count} of {TRIES_IF_FLAKY} repeats, so it depends "
        f"on threads or chance, and may be a race in the target.\n{raised.traceback}"
    )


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
        repeats = _repeats(self._bench, first, until_one=True) if lean is first else _Repeats(1, 1, lean)
        if not repeats.failed:
            self._add(describe(self._bench.job, first, (0, repeats.tried)), first, records.known_as(first))
            return
        forms = reducer.forms(repeats.sighting)
        if lean is not first:
            forms.insert(0, first)
        # A record may name a fault that a milder one could replace, so it is asked first.
        if not records.known_as(forms[-1]) and (milder := reducer.milder_faults(forms[-1])) is not forms[-1]:
            forms += reducer.forms(milder)
        best, name = forms[-1], records.known_as(forms[-1])
        if self._is_settled(best):
            return
        if name and name not in records.healed:
            self._add(
                describe(self._bench.job, best, (1, 1), first.length(), not reducer.cut_short), best, name
            )
        elif reducer.cut_short and best.faults and not name and first.failure.key() in records.known_keys():
            self._outcome.out_of_time = True
        else:
            self._add_repeated(forms, first, name)

    def _is_settled(self, sighting: Sighting) -> bool:
        """Whether a finding stands for it already. If so, it is noted there."""
        name = self._records.known_as(sighting)
        if name in self._shown:
            self._outcome.known.append((name, sighting))
            return True
        if name and name not in self._records.healed:
            return False
        seen = Signature.of(sighting)
        for finding in self._outcome.findings:
            if finding.is_violation() and culprits(finding.signature()) == culprits(seen):
                finding.add_signatures([seen])
                return True
        return False

    def _add(self, finding: Finding, sighting: Sighting, known_as: str = "") -> None:
        self._outcome.findings.append(finding)
        if known_as:
            self._records.label(finding, known_as)
            self._shown.add(known_as)
            self._outcome.known.append((known_as, sighting))

    def _passed_by_luck(self, name: str, sighting: Sighting) -> bool:
        """Whether a record's trace fails after all, or the failure that looks like it comes only at times."""
        bench, record = self._bench, self._records.by_name[name]
        for _ in range(TRIES_FOR_LUCK):
            if bench.past_deadline() or sighting.failure.wrong == HANGS:
                break
            again = replay(bench, record.trace()).sighting
            if again and record.is_own_failure(Signature.of(again)):
                return True
            if not _again(bench, sighting, empty=True):
                return True
        return False

    def _add_repeated(self, forms: list[Sighting], first: Sighting, healed: str) -> None:
        """`healed` names a record that describes the failure, but whose own trace has just passed."""
        bench, reducer, best = self._bench, self._reducer, forms[-1]
        finding = repeated(bench, forms, first.length(), not reducer.cut_short)
        failed, tried = finding.reproduced
        if healed and (failed < tried or self._passed_by_luck(healed, best)):
            self._add(finding, best, healed)
            return
        if 0 < failed < tried:
            # An attempt without a fault may have passed by luck too.
            lean = Reducer(bench, reducer.damage, tries=min(MOST_TRIES, 4 * tried // failed)).fewer_faults(
                best
            )
            if lean is not best:
                self._waiting.appendleft(lean)
                return
        if healed:
            finding.got += f"; that looks like {healed}, but the trace of that record passes"
        if reducer.damage:
            finding.got += f"; that reply is known, but not: {', '.join(sorted(reducer.damage))}"
        self._add(finding, best)
        if failed:
            # Once it is recorded, other runs will try these. So its file must say whether they fail too.
            others = filter(None, map(reducer.attempt, other_sides(best.trace)))
            self._waiting += [each for each in others if each.kind() != best.kind()]
            nearby = reducer.nearby(best)
            finding.add_signatures(
                [Signature.of(each) for each in nearby if not self._records.known_as(each)]
            )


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


def _repeats(bench: Bench, sighting: Sighting, until_one: bool = False) -> _Repeats:
    """How often it fails with real faults, in new processes and from an empty store.

    With `until_one`, it stops at the first failure, and saves the restarts.
    """
    failed, tried, began = 0, 0, time.monotonic()
    while True:
        if not until_one:
            bench.sandbox.kill()
        tried += 1
        if again := _again(bench, sighting, empty=not until_one):
            sighting, failed = again, failed + 1
        if failed:
            enough = until_one or tried >= (REPEATS if failed == tried else TRIES_IF_FLAKY)
        else:
            slow = time.monotonic() - began > SECONDS_FOR_A_RARE_FAILURE
            enough = tried >= (TRIES_IF_FLAKY if slow else MOST_TRIES)
        if enough or bench.past_deadline() or sighting.failure.wrong == HANGS:
            return _Repeats(failed, tried, sighting)


def _again(bench: Bench, sighting: Sighting, empty: bool) -> Sighting | None:
    found = replay(bench, sighting.trace, empty).sighting
    return found if found and found.failure.key() == sighting.failure.key() else None
