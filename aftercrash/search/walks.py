"""Runs a unit's walks: the Hypothesis machine, on long-lived processes and with real faults."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random
from types import ModuleType
from typing import NamedTuple

from hypothesis import HealthCheck, Phase, Verbosity, seed, settings
from hypothesis.errors import HypothesisException
from hypothesis.stateful import run_state_machine_as_test

from aftercrash.errors import HarnessError
from aftercrash.execute.bench import Bench
from aftercrash.search.machine import Machine, with_rules
from aftercrash.search.policy import Policy
from aftercrash.search.trials import Unit
from aftercrash.search.walk import Aim, Kind, Placer, Walk
from aftercrash.traces.trace import LOST_RESPONSE

MOST_TRIES = 4
MOST_CALM = 3
SWARM_MODULE = "aftercrash_swarm_constants"


class _Broken(BaseException):
    """Carries an error of the harness or the adapter past Hypothesis, which would take it for a failing test."""


class Errand(NamedTuple):
    """What one run of the machine is for."""

    bench: Bench
    starts: tuple[int, ...]
    due: str
    hurried: bool
    """The fault that is due comes at the first step that writes."""
    faulted: Counter[Kind]
    placer: Placer
    walks: list[Walk]


class SearchMachine(Machine):
    """A failure ends its walk and is noted on the bench. Hypothesis never hears of it, and so never shrinks it."""

    errand: Errand

    def open_walk(self, start: int, calm: int, due: int) -> Walk:
        errand = self.errand
        start = errand.starts[start % len(errand.starts)]
        aim = Aim(start, bool(errand.due), 0 if errand.hurried else calm % (MOST_CALM + 1), errand.due)
        walk = Walk(errand.bench, aim, errand.placer, None if errand.hurried else errand.faulted)
        errand.walks.append(walk)
        return walk

    def move(self, how: Callable[[Walk], object]) -> None:
        # Hypothesis starts again whenever an example draws too much.
        spent = not self._walk and len(self.errand.walks) >= MOST_TRIES
        try:
            if not (spent or self.errand.bench.must_stop()) and not self.walk.execution.failure:
                how(self.walk)
        except Exception as error:
            self._walk = None
            raise _Broken from error

    def teardown(self) -> None:
        try:
            if self._walk:
                self.errand.bench.end(self._walk.execution)
        except Exception as error:
            raise _Broken from error


def load_swarm_constants(folder: Path) -> None:
    """Hypothesis draws a number under 255 for each walk, at times from the constants of the modules that are loaded.

    Once all of those numbers are among them, no other module can change what a seed gives. Installed packages are
    not looked at, so this can't be a module of ours.
    """
    if SWARM_MODULE not in sys.modules:
        file = folder / f"{SWARM_MODULE}.py"
        file.write_text(f"NUMBERS = {list(range(255))}")
        sys.modules[SWARM_MODULE] = module = ModuleType(SWARM_MODULE)
        module.__file__ = str(file)


def run_walks(bench: Bench, unit: Unit) -> None:
    load_swarm_constants(bench.sandbox.host.guarded.folder)
    random, faults = Random(unit.seed), bench.job.faults
    # Each walk has a run of its own, since the examples of one run are largely mutations of each other.
    # The first example of a run is always the empty one.
    one_walk = settings(
        backend="hypothesis",
        database=None,
        deadline=None,
        derandomize=False,
        max_examples=2,
        phases=[Phase.generate],
        stateful_step_count=Policy.of(bench.job).walk_length + 1,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    kinds = faults if any(unit.walks) else [kind for kind in faults if kind == LOST_RESPONSE]
    machine = with_rules(SearchMachine, bench.model, unit.verbs, kinds)
    faulted, placer = Counter[Kind](), Placer()
    for due in unit.walks:
        for tried in range(MOST_TRIES):
            machine.errand = errand = Errand(bench, unit.starts, due, tried > 0, faulted, placer, [])
            _run(seed(random.getrandbits(32))(machine), one_walk)
            if bench.must_stop() or any(not each.due or each.execution.failure for each in errand.walks):
                break


def _run(machine: type[SearchMachine], chosen: settings) -> None:
    try:
        run_state_machine_as_test(machine, settings=chosen)
    except _Broken as broken:
        assert broken.__cause__
        raise broken.__cause__ from None
    except HypothesisException as error:
        raise HarnessError(f"Hypothesis can't draw from Model.strategies: {error}") from None
