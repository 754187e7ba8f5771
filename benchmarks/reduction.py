"""Executions that it takes to reduce a 30-step failure, against Hypothesis's own shrinker on the same target."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from statistics import mean

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from aftercrash import Action
from aftercrash.execute.bench import Bench
from aftercrash.execute.play import play
from aftercrash.findings.reduce import reductions
from aftercrash.run.workers import Task, Worker
from aftercrash.traces.failure import Sighting, Violated
from aftercrash.traces.trace import Step, Trace
from benchmarks.measure import Row, job

LENGTH, SEEDS = 30, 5


def executions(bench: Bench, number: int) -> tuple[int, int]:
    """Both start from the same failure: the first that the machine finds at about its 30th step."""
    first: list[Sighting] = []
    theirs = ours = 0

    class Machine(RuleBasedStateMachine):
        def __init__(self) -> None:
            nonlocal theirs
            super().__init__()
            theirs += bool(first)
            self.execution = bench.fresh()
            self.execution.play(Trace((), ()))

        @rule(amount=st.integers(1, 12))
        def pay(self, amount: int) -> None:
            if self.execution.failure:
                return
            self.execution.step(Step(Action("pay", amount=amount)))
            if (sighting := self.execution.sighting()) and (first or len(sighting.trace.steps) >= LENGTH - 3):
                first.append(sighting)
                raise Violated(sighting.failure)

    def attempt(trace: Trace) -> Sighting | None:
        nonlocal ours
        ours += 1
        return play(bench, trace, empty=False).sighting

    until_found = settings(
        max_examples=10**6,
        stateful_step_count=LENGTH + 3,
        deadline=None,
        database=None,
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    with suppress(Violated):
        run_state_machine_as_test(seed(number)(Machine), settings=until_found)
    assert len([first[0], *reductions(first[0], attempt)][-1].trace.steps) == 3
    return ours, theirs


def reduction() -> Iterator[Row]:
    work = job("bench.capped", "sqlite")
    with Worker() as worker:
        ours, theirs = map(
            mean, zip(*(worker.do(Task(work, executions, (n,))) for n in range(SEEDS)), strict=True)
        )
    yield Row(
        "Executions to reduce a 30-step failure",
        f"{ours:.0f}",
        f"{theirs:.0f}, Hypothesis's shrinker",
        ours / theirs,
    )
