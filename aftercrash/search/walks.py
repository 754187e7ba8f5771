"""Runs a unit's random traces on long-lived processes, with real faults.

Points are known only once a step has run. So a trace runs as it is, and then again with a fault at one of
the points that were seen.
"""

from __future__ import annotations

from random import Random

from aftercrash.execute.bench import Bench
from aftercrash.sandbox.points import WORLD
from aftercrash.sandbox.stop import Stop
from aftercrash.search.plan import Unit
from aftercrash.search.sweep import WIRE
from aftercrash.traces.trace import CONTINUE, HOWS, REPLY, RESTART, RETRY, Fault, Step, Trace

SECOND_FAULT = 0.25


def walk(bench: Bench, unit: Unit) -> None:
    random = Random(unit.seed)
    for trace, form in unit.traces:
        if bench.out_of_time():
            return
        bench.sandbox.watch(bool(form))
        ran, earliest = _play(bench, trace), 0
        for _ in range((1 + (random.random() < SECOND_FAULT)) if form else 0):
            if not ran or not (hurt := _hurt(*ran, form, earliest, random)):
                break
            trace, earliest = hurt
            ran = _play(bench, trace)


def _play(bench: Bench, trace: Trace) -> tuple[Trace, list[list[Stop]]] | None:
    """The steps that did run, and the points of each, unless the trace gave a finding."""
    execution = bench.fresh(power=trace.has("power-loss"))
    points: list[list[Stop]] = []
    with bench.judging(execution, ends=False):
        bench.set_up(execution, trace.setup)
        for step in trace.steps:
            seen: list[Stop] = []
            execution.run(step, seen.append)
            reached = bench.scenario.faults_reach(execution.events[-1].request.verb) if seen else False
            points += [seen if reached else []] * (len(execution.trace.steps) - len(points))
        bench.end(execution)
        return execution.trace, points
    return None


def _hurt(
    trace: Trace, points: list[list[Stop]], form: str, earliest: int, random: Random
) -> tuple[Trace, int] | None:
    """The trace with one more fault, and the first step after that fault."""
    kind, _, variant = form.partition(" ")
    options = [
        (index, fitting)
        for index, stops in enumerate(points)
        if index >= earliest and not trace.steps[index].fault
        if (fitting := [stop for stop in stops if _fits(stop, kind, variant)])
    ]
    if not options:
        return None
    # Most steps are refusals and most points are locks, so lean towards the writes.
    writes = [sum(stop.durable for stop in stops) for _, stops in options]
    index, stops = random.choices(options, [1 + 9 * (count > min(writes)) for count in writes])[0]
    stop = random.choice(random.choice([stops, [each for each in stops if each.after] or stops]))
    steps = list(trace.steps)
    if variant == "restart":
        steps.insert(index + 1, Step(RESTART))
    else:
        hows = ("EIO",) if kind == "io-error" and stop.kind != "write" else HOWS[kind]
        how = ("caller" if variant else "") if kind == "crash" else random.choice(hows)
        steps[index] = Step(steps[index].action, Fault(kind, stop.point, how))
        gap = random.randint(1, 3) if kind == "pause" else random.choice([0, 0, 1, 3])
        steps.insert(index + 1 + gap, Step(CONTINUE if kind == "pause" else RETRY))
        index += gap + 1 if kind == "pause" else 0
    return Trace(trace.setup, tuple(steps)), index + 1


def _fits(stop: Stop, kind: str, variant: str) -> bool:
    if kind == "lost-response":
        return stop.kind in WIRE if variant else stop.point == REPLY
    if kind == "io-error":
        return stop.kind in ("write", "sync", *WIRE) and not stop.path.startswith(WORLD)
    return stop.point != REPLY if kind == "pause" else stop.kind != "lock"
