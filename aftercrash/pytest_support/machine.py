"""`Scenario.machine`: the search's own state machine, for a user to run and to extend."""

from __future__ import annotations

import atexit
import sys
import unittest
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from random import Random
from typing import Any, ClassVar

from hypothesis import HealthCheck, Phase, note, reject, settings
from hypothesis.errors import Unsatisfiable
from hypothesis.stateful import run_state_machine_as_test
from packaging.version import Version

from aftercrash import options, targets
from aftercrash.api.contract import Action
from aftercrash.api.scenario import Scenario, Subject
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.execute.bench import Bench
from aftercrash.execute.execution import StepRecord
from aftercrash.execute.faults import KINDS
from aftercrash.execute.job import Job
from aftercrash.findings.confirm import confirm
from aftercrash.findings.finding import timeline
from aftercrash.findings.records import Records
from aftercrash.oracle.space import sendable, vet
from aftercrash.project import catalog
from aftercrash.project.settings import load as load_settings
from aftercrash.report import text
from aftercrash.report.files import Output
from aftercrash.run import jobs
from aftercrash.run.results import blank_result
from aftercrash.run.workers import Worker, say
from aftercrash.search.machine import Machine, with_rules
from aftercrash.search.walk import Aim, Placer, Walk
from aftercrash.search.witnesses import Witnesses
from aftercrash.traces.failure import Sighting
from aftercrash.traces.trace import LEASE_EXPIRY, LOST_RESPONSE, Step

CALM = (0, 0, 0, 1, 1, 2, 3, 6)
"""How many steps may write before the first fault. A small model has only a few in it."""
EXPLORED = 3000
"""Transitions of the model that are searched for its verbs."""
STEPS = 16
NOT_IN_A_FILE = (
    "That command needs --scenario FILE, with a file that has this scenario as a top-level variable."
)


class _Final(BaseException):
    """Carries a failure that is reduced already past Hypothesis, which would shrink it again at far greater cost."""


class LiveTarget:
    """The processes that a machine's examples share. They start with the first step."""

    def __init__(self, scenario: Scenario, backend: str) -> None:
        self._scenario, self._backend = scenario, backend
        self._held = ExitStack()
        self._started: tuple[Worker, Job, Records] | None = None
        self._explained: dict[Hashable, str] = {}
        self.in_test_case, self.placer = False, Placer()
        self.known: set[str] = set()
        """The records whose failures the examples have met."""

    def bench(self) -> Bench:
        worker, job, _ = self._started or self._start()
        return worker.bench_for(job)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._started, self._explained, self.known = None, {}, set()
        self._held.close()

    def explain(self, sighting: Sighting) -> str:
        """A failure as `aftercrash run` shows it, once it is reduced and saved. It is "" if the failure is known."""
        assert self._started
        _, job, records = self._started
        if sighting.kind() not in self._explained:
            result, lines = blank_result(job), list[str]()
            out = Output(None, tell=lines.extend)
            confirmed = confirm(self.bench(), [sighting], records, records.open())
            self.known.update(name for name, _ in confirmed.known)
            for finding in confirmed.findings:
                out.save_finding(result, finding)
                lines += text.finding_lines(result, finding, out.command_for(result, finding))
                if finding.file and not _can_be_found(job.source):
                    lines.append(NOT_IN_A_FILE)
            self._explained[sighting.kind()] = text.printable("\n".join(lines))
        return self._explained[sighting.kind()]

    def _start(self) -> tuple[Worker, Job, Records]:
        atexit.register(self.close)
        self._held.enter_context(options.machine(None, None))
        source, installed = (
            _source_of(self._scenario),
            targets.install(self._scenario.adapter.target, None, say),
        )
        job = Job(source, self._backend, installed, given=self._scenario)
        if reason := job.unsupported():
            raise Unavailable(reason)
        records = Records.for_release(jobs.records(source, load_settings()), installed.version)
        self._started = self._held.enter_context(Worker()), job, records
        return self._started


class ScenarioMachine(Machine):
    """The rules take the model's actions and inject the scenario's faults. The model judges every step."""

    live: ClassVar[LiveTarget]
    TestCase: Any

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        inherited = cls.TestCase.settings if "live" in dir(cls) else _default_settings()
        members = {"machine": cls, "settings": inherited, "__module__": cls.__module__}
        cls.TestCase = type(f"{cls.__name__}.TestCase", (_TestCase,), members)

    @property
    def state(self) -> Any:
        """A state of the model that fits all that the target has said and stored."""
        return self.states[0]

    @property
    def states(self) -> list[Any]:
        """Every such state. There are several while an outcome is unknown and the store does not show it."""
        with self._judged():
            return self.walk.execution.states()

    @property
    def view(self) -> Any:
        """What the reader last read from the store."""
        with self._judged():
            return self.walk.execution.judge.view

    def step(self, action: Action) -> StepRecord:
        """Have the target take an action, which the model judges like any other.

        `Action("clock", seconds=N)` lets time pass.
        """
        if action.verb == "clock":
            action = Action("clock", "", seconds=action["seconds"])
        with self._judged():
            if action.verb != "clock":
                sendable(action)
            self.walk.release(action.actor)
        with self._judged():
            return self.walk.step(Step(action))

    def open_walk(self, start: int, calm: int, due: int) -> Walk:
        bench = self.live.bench()
        kinds = ["", *(kind for kind in KINDS if kind in bench.job.faults and kind != LOST_RESPONSE)]
        # Hypothesis favours small numbers, which would give most walks the same aim.
        random = Random(repr((start, calm, due)))
        aim = Aim(start, True, random.choice(CALM), random.choice(kinds))
        return Walk(bench, aim, self.live.placer)

    def move(self, how: Callable[[Walk], object]) -> None:
        # A walk that has just been opened may have failed in its set-up.
        with self._judged():
            walk = self.walk
        with self._judged():
            how(walk)

    def teardown(self) -> None:
        if not self._walk or self._walk.execution.failure:
            return
        execution = self._walk.execution
        if isinstance(failure := sys.exception(), Exception):
            # A rule or an invariant of the user's has failed. Hypothesis prints only the numbers that it drew.
            note(
                text.printable(
                    "\n".join(["The target's steps:", *text.timeline(timeline(execution.timeline.shown()))])
                )
            )
        elif failure is None:
            with self._judged():
                execution.recover()

    @contextmanager
    def _judged(self) -> Iterator[None]:
        """End the test if the work inside breaks, or leaves the walk at a failure."""
        try:
            yield
            if not (sighting := self.walk.execution.sighting()):
                return
            if explained := self.live.explain(sighting):
                raise AssertionError(explained)
        except (AssertionError, HarnessError, Unavailable) as error:
            if self.live.in_test_case:
                raise _Final from error
            raise
        # Nothing can follow a known failure, and the example says nothing new.
        reject()


class _TestCase(unittest.TestCase):
    machine: type[ScenarioMachine]
    settings: settings

    def runTest(self) -> None:
        # Real processes and real kills are slow by the measure of Hypothesis's checks.
        phases = [each for each in self.settings.phases if each != Phase.explain]
        chosen = settings(
            self.settings, deadline=None, phases=phases, suppress_health_check=list(HealthCheck)
        )
        live = self.machine.live
        live.in_test_case = True
        try:
            run_state_machine_as_test(self.machine, settings=chosen)
        except _Final as final:
            assert final.__cause__
            raise final.__cause__.with_traceback(None) from None
        except Unsatisfiable:
            if not live.known:
                raise
            self.skipTest(f"every example met a known finding: {', '.join(sorted(live.known))}")
        finally:
            live.in_test_case = False
            live.close()


def machine_for(scenario: Scenario, backend: str) -> type[ScenarioMachine]:
    if backend not in scenario.backends:
        raise HarnessError(f"{scenario.name} runs on {', '.join(scenario.backends)}, and not on {backend!r}")
    target = scenario.adapter.target
    model = scenario.model_for(Subject(Version((target and target.pin) or "0"), backend))
    vet(model, scenario.starts)
    verbs = Witnesses(model, scenario.starts, EXPLORED, LEASE_EXPIRY in scenario.faults).verbs()
    machine = with_rules(ScenarioMachine, model, verbs, scenario.faults)
    machine.live = LiveTarget(scenario, backend)
    return machine


def _default_settings() -> settings:
    """The user's profile. Where that leaves Hypothesis's own length, real steps are too slow for it."""
    length = settings().stateful_step_count
    is_usual = length == settings.get_profile("default").stateful_step_count
    return settings(stateful_step_count=STEPS if is_usual else length, deadline=None)


def _can_be_found(source: catalog.Source) -> bool:
    named = (*catalog.own(load_settings()), *catalog.bundled())
    return bool(source.file) or any(each.name == source.name for each in named)


def _source_of(scenario: Scenario) -> catalog.Source:
    """Where `aftercrash replay` will find a scenario."""
    for name, module in list(sys.modules.items()):
        if any(value is scenario for value in getattr(module, "__dict__", {}).values()):
            if name.startswith(f"{catalog.BUNDLED}."):
                return catalog.Source(scenario.name)
            if file := getattr(module, "__file__", None):
                return catalog.Source(scenario.name, str(Path(file).resolve()))
    # It was made inside a function, most likely from one that the project's settings name.
    return catalog.Source(scenario.name)
