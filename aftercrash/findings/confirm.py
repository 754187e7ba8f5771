"""Turns sightings into findings: reduced, matched with the known ones, and repeated from an empty store."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from aftercrash.execute.bench import Bench
from aftercrash.execute.play import play, replay
from aftercrash.findings.reduce import reductions
from aftercrash.run.schema import Finding, Line
from aftercrash.traces.counterexample import Counterexample
from aftercrash.traces.failure import Event, Sighting, show
from aftercrash.traces.trace import RESTART, Trace

REPEATS = 3
MOST_UNREPEATED = 2
HANG_PATIENCE = 8


def confirm(
    bench: Bench, sightings: Sequence[Sighting], known: Mapping[str, Counterexample]
) -> list[tuple[Finding, bool]]:
    """The findings among sightings of one failure, each with whether it was seen through a shortcut.

    Sightings that reduce to a known finding don't end the work, as another may have a different cause.
    """
    findings: dict[str, tuple[Finding, bool]] = {}
    unrepeated = 0
    for first in sightings:
        sighting, minimal = first, False
        damage = _new_damage(known, first)
        if not _name(known, first) and (real := _again(bench, first)):
            sighting, minimal = smallest(bench, real, damage)
        name = _name(known, sighting)
        if name and name in findings:
            continue
        hang = sighting.failure.wrong == ("hangs",)
        finding = repeated(bench, sighting, 1 if name or hang else REPEATS, first.length(), minimal)
        if name:
            finding.known, finding.recorded_as, finding.summary = True, name, known[name].summary
        elif damage:
            finding.got += f"; that reply is known, but not: {', '.join(sorted(damage))}"
        findings[name] = (finding, first.shortcut)
        unrepeated += not finding.reproduced[0]
        if not name and (finding.reproduced[0] or unrepeated >= MOST_UNREPEATED):
            break
    return list(findings.values())


def smallest(bench: Bench, sighting: Sighting, damage: Collection[str] = ()) -> tuple[Sighting, bool]:
    """The best reduction within the bench's deadline that keeps `damage` in the store, and whether it is minimal."""
    cut = False

    def attempt(trace: Trace) -> Sighting | None:
        nonlocal cut
        cut = cut or bench.past_deadline()
        found = None if cut else play(bench, trace, empty=False).sighting
        return found if found and {*damage} <= {*found.failure.stored} else None

    patience = bench.sandbox.patience
    if sighting.failure.wrong == ("hangs",):
        bench.sandbox.patience = min(patience, HANG_PATIENCE)
    try:
        return [sighting, *reductions(sighting, attempt)][-1], not cut
    finally:
        bench.sandbox.patience = patience


def repeated(bench: Bench, sighting: Sighting, times: int, reduced_from: int, minimal: bool) -> Finding:
    count = 0
    for _ in range(times):
        bench.sandbox.kill()
        if again := _again(bench, sighting, empty=True):
            sighting, count = again, count + 1
    return describe(bench, sighting, (count, times), reduced_from, minimal)


def describe(
    bench: Bench, sighting: Sighting, reproduced: tuple[int, int], reduced_from: int, minimal: bool
) -> Finding:
    job = bench.job
    return Finding(
        property=sighting.failure.property,
        known=False,
        steps=sighting.length(),
        reduced_from=reduced_from,
        minimal=minimal,
        reproduced=reproduced,
        expected=sighting.failure.expected,
        got=sighting.failure.got,
        timeline=timeline(sighting.events),
        counterexample=Counterexample.of(sighting, job.source.name, job.backend, job.installed.version),
    )


def timeline(events: Sequence[Event]) -> list[Line]:
    lines: list[Line] = []
    for index, (phase, request, result, fault, note) in enumerate(events):
        action = f"clock → t+{request['t']}" if request.verb == "clock" else str(request).removesuffix("()")
        earlier = [each for each in events[:index] if each.request == request and request.actor]
        if earlier:
            waited = earlier[-1].note in ("held", "blocked") and not fault and note != "blocked"
            action = f"that {request.verb} goes on" if waited else f"the same {request.verb} again"
            if len({each.request for each in events[:index] if each.request.verb == request.verb}) > 1:
                action = f"{request} {'goes on' if waited else 'again'}"
        lines.append(
            Line(
                phase=phase,
                actor=request.actor,
                action=action,
                result=note or show(result),
                fault=fault.name if fault and request == RESTART else str(fault or ""),
            )
        )
    return lines


def _again(bench: Bench, sighting: Sighting, empty: bool = False) -> Sighting | None:
    found = replay(bench, sighting.trace, empty).sighting
    return found if found and found.failure.key() == sighting.failure.key() else None


def _new_damage(known: Mapping[str, Counterexample], sighting: Sighting) -> set[str]:
    """What is wrong in the store after a known wrong reply, and is not known."""
    records = (each for each in known.values() if sighting.failure.key() in each.failure_keys())
    return min((each.unexplained(sighting.failure) for each in records), key=len, default=set())


def _name(known: Mapping[str, Counterexample], sighting: Sighting) -> str:
    return next((name for name, each in known.items() if each.describes(sighting)), "")
