"""Crash states a second on a small Python store, against the tests that one would write by hand."""

from __future__ import annotations

import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice, permutations, product

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from aftercrash.run.engine import Run, progress
from aftercrash.run.workers import Pool, Worker
from aftercrash.sandbox.guarded import scratch_root
from aftercrash.search.trials import DEPTH
from benchmarks import payments
from benchmarks.measure import Row, crashed, job, rates, trials_of

SWEEP = {"profile": "ci", "kinds": ("exhaustive",)}


def crash_and_recover(file: str, kill: int, amounts: tuple[int, ...], paid: set[int]) -> None:
    """One process pays and is killed, a second retries, and the store is read back."""
    for words in ((kill, *amounts), (0, amounts[-1])):
        subprocess.run([sys.executable, payments.__file__, file, *map(str, words)], check=False)
    with closing(sqlite3.connect(file)) as db:
        assert payments.contents(db) == [sorted(paid), [-sum(paid), sum(paid)]]


def by_hand(count: int = 60) -> int:
    for amounts, kill in islice(
        product(permutations(range(1, 7), 3), range(1, payments.STATEMENTS + 1)), count
    ):
        with tempfile.TemporaryDirectory(dir=scratch_root()) as folder:
            crash_and_recover(f"{folder}/payments.db", kill, amounts, set(amounts))
    return count


def by_hypothesis() -> int:
    cases = set()

    class Machine(RuleBasedStateMachine):
        def __init__(self) -> None:
            super().__init__()
            self.folder, self.paid = tempfile.TemporaryDirectory(dir=scratch_root()), set[int]()

        @rule(amount=st.integers(1, 6), kill=st.integers(1, payments.STATEMENTS))
        def pay(self, amount: int, kill: int) -> None:
            cases.add((frozenset(self.paid), amount, kill))
            self.paid.add(amount)
            crash_and_recover(f"{self.folder.name}/payments.db", kill, (amount,), self.paid)

        def teardown(self) -> None:
            self.folder.cleanup()

    quick = settings(
        max_examples=25, stateful_step_count=3, deadline=None, database=None, phases=[Phase.generate]
    )
    run_state_machine_as_test(Machine, settings=quick)
    return len(cases)


def speed() -> Iterator[Row]:
    work = job("bench.payments", "sqlite", **SWEEP)
    with Worker() as worker:
        trials = trials_of(worker, work, DEPTH)
        once = crashed(worker, work, trials)
        ours, fresh, machine = rates(lambda: crashed(worker, work, trials).images, by_hand, by_hypothesis)
    name = "Python store on SQLite, images a second"
    yield Row(name, f"{ours:.0f}", f"{fresh:.1f}, fresh processes for each case", ours / fresh)
    yield Row(name, f"{ours:.0f}", f"{machine:.1f}, a Hypothesis machine", ours / machine)
    judged = ours * len(once.crash_states) / once.images
    yield Row("The same, in distinct crash states", f"{judged:.0f}", f"{fresh:.1f}", judged / fresh)


def _whole_run(name: str, workers: int) -> tuple[int, float]:
    run, started = Run(job(name, "sqlite", **SWEEP), {}), time.perf_counter()
    with Pool(workers) as pool:
        list(progress([run], pool))
    assert run.result.verdict == "pass", run.result
    return run.result.images, time.perf_counter() - started


def scale() -> Iterator[Row]:
    (few, short), (many, long) = _whole_run("bench.payments", 1), _whole_run("bench.payments-large", 1)
    yield Row(
        f"Time for {many / few:.0f}× the images",
        f"{long:.1f} s for {many:,}",
        f"{short:.1f} s for {few:,}",
        long / short,
    )
    _, both = _whole_run("bench.payments-large", 2)
    yield Row("`-j 2`", f"{both:.1f} s", f"{long:.1f} s at `-j 1`", long / both)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    yield Row("Largest process so far", f"{peak / 1024:.0f} MB")
