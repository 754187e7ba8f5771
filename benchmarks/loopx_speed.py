"""LoopX: crash states a second against one real kill for each, and what the harness adds to a step."""

from __future__ import annotations

import time
from collections.abc import Iterator
from random import Random

from aftercrash import Action
from aftercrash.api.scenario import BACKENDS
from aftercrash.execute.bench import Bench
from aftercrash.oracle.checker import Checker
from aftercrash.run.workers import Task, Worker
from aftercrash.search.trials import DEPTH, Trial
from aftercrash.traces.trace import CRASH, RETRY, Fault, Step, Trace
from benchmarks.measure import Row, crashed, job, rates, trials_of

SWEEP = {"profile": "ci", "kinds": ("exhaustive",), "faults": ("crash", "lease-expiry")}
KILLS = 20


def crash_traces(bench: Bench, trials: list[Trial]) -> list[Trace]:
    """A sample of the search's own crash cases, each as a prefix and a step with its point."""
    random, traces = Random(1), []
    bench.sandbox.watch(True)
    faulted = [trial.case for trial in trials if trial.case.writes]
    for case in random.sample(faulted, KILLS):
        if execution := bench.reach(case.trace_before()):
            execution.notes_points = True
            passed = execution.step(Step(case.action)).points
            point = random.choice([each.point for each in passed if each.point.kind != "open"])
            traces.append(case.trace_before().then(Step(case.action, Fault(CRASH, point))))
    return traces


def kill_for_each(bench: Bench, traces: list[Trace]) -> float:
    """Kills a second, for a template store, an in-process command, one kill and daemon restart, and a retry."""
    bench.sandbox.watch(True)
    prefixes = [Trace(trace.setup, trace.steps[:-1]) for trace in traces]
    for prefix in prefixes:
        bench.reach(prefix)
    started = time.perf_counter()
    for trace, prefix in zip(traces, prefixes, strict=True):
        if execution := bench.reach(prefix):
            execution.step(trace.steps[-1])
            execution.step(Step(RETRY))
    return bench.counts.real_kills / (time.perf_counter() - started)


def crashes() -> Iterator[Row]:
    for backend in BACKENDS:
        work = job("bench.ownership", backend, **SWEEP)
        with Worker() as worker:
            trials = trials_of(worker, work, DEPTH)
            baseline = Task(work, kill_for_each, (worker.do(Task(work, crash_traces, (trials,))),))
            before = worker.do(baseline)
            started, counts = time.perf_counter(), crashed(worker, work, trials)
            ours = counts.images / (time.perf_counter() - started)
            theirs = (before + worker.do(baseline)) / 2
        name = f"`loopx.ownership` on {backend}, images a second"
        yield Row(name, f"{ours:.1f}", f"{theirs:.2f}, a kill for each", ours / theirs)
        if backend == "sqlite":
            judged = ours * len(counts.crash_states) / counts.images
            yield Row("The same, in distinct crash states", f"{judged:.1f}", f"{theirs:.2f}", judged / theirs)


def step_costs(bench: Bench) -> tuple[float, float]:
    """Seconds for a judged step, and for the same request sent to the driver alone."""
    bench.sandbox.watch(False)
    start = Trace((*bench.scenario.starts[0].actions, Action("acquire", todo="todo 1")), ())
    renew, judged, bare = Action("renew", todo="todo 1", proof="held"), 0.0, 0.0
    for _ in range(30):
        execution = bench.reach(start)
        assert execution
        started = time.perf_counter()
        for _ in range(4):
            execution.step(Step(renew))
        judged += time.perf_counter() - started
        assert all(event.result["ok"] for event in execution.timeline.events)
        bench.reach(start)
        started = time.perf_counter()
        for event in execution.timeline.events[-4:]:
            call = bench.sandbox.call(event.request)
            bench.sandbox.wait(lambda: call.answer is None)  # noqa: B023
        bare += time.perf_counter() - started
    return judged / 120, bare / 120


def steps() -> Iterator[Row]:
    for backend in BACKENDS:
        with Worker() as worker:
            judged, bare = worker.do(Task(job("bench.ownership", backend, **SWEEP), step_costs))
        name = f"A fault-free LoopX step on {backend}, with readback"
        yield Row(name, f"{judged * 1000:.1f} ms", f"{bare * 1000:.1f} ms, the call alone", judged / bare)


def check() -> Iterator[Row]:
    work = job("loopx.ownership", "file")

    def explore() -> int:
        checker = Checker(work.model, work.faults, work.scenario.downtime)
        checker.explore(work.scenario.starts, 10, 200_000, further=False)
        return checker.transitions

    yield Row("`check` on the ownership model, transitions a second", f"{rates(explore)[0]:,.0f}")
