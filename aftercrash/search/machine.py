"""Random traces, from a Hypothesis state machine that is built from the model.

The rules draw on the model alone, so no draw depends on what a target did. Traces are reduced elsewhere,
in far fewer executions than shrinking the draws would take.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from aftercrash.api.contract import Action, Model
from aftercrash.api.scenario import Start
from aftercrash.oracle.space import End, drift, ends, moves, origin
from aftercrash.traces.trace import RETRY, Fault, Step, Trace

CHOICE = st.integers(0, 2**20)
SPARE = 3
"""Swarm testing leaves many runs with one or two rules, so more are drawn than are kept."""


class Seeded(PrimitiveProvider):
    """A Hypothesis backend. The usual one mixes in constants from loaded modules, so a seed would not repeat."""

    random = Random(0)

    def draw_boolean(self, p: float = 0.5) -> bool:
        return self.random.random() < p

    def draw_integer(self, min_value: int | None = None, max_value: int | None = None, **_: Any) -> int:
        return self.random.randint(min_value or 0, 2**32 if max_value is None else max_value)

    def draw_float(self, *_: Any, **__: Any) -> Any:
        raise TypeError("the rules draw only booleans and integers")

    draw_string = draw_bytes = draw_float


AVAILABLE_PROVIDERS["aftercrash"] = Seeded


class Walk(RuleBasedStateMachine):
    model: Model[Any]
    starts: Sequence[Start]
    faults: Sequence[str]
    walks: dict[Trace, int]

    def __init__(self) -> None:
        super().__init__()
        self.setup: tuple[Action, ...] = ()
        self.steps: list[Step] = []
        self.kinds: set[Any] = set()
        self.state: Any = None

    @initialize(choice=CHOICE)
    def begin(self, choice: int) -> None:
        start = self.starts[choice % len(self.starts)]
        self.setup, self.state = tuple(start.actions), origin(self.model, start)

    @rule(choice=CHOICE)
    def progress(self, choice: int) -> None:
        self.take(choice, lambda action: True)

    def take(self, choice: int, wanted: Callable[[Action], bool]) -> None:
        """Take one of the wanted actions. Each way to be decided is as likely, and most often one that writes."""
        random = Random(choice)
        self.state = random.choice(drift(self.model, [self.state]))
        actions = moves(self.model, self.state, "lease-expiry" in self.faults)
        kinds: dict[Any, list[tuple[Action, End]]] = defaultdict(list)
        for action in [each for each in actions if wanted(each)] or actions:
            for end in ends(self.model, self.state, action)[:1]:
                kinds[end.state != self.state, end.request.verb, end.marks].append((action, end))
        if not kinds:
            return
        moving = [kind for kind in kinds if kind[0]]
        kind = random.choice(moving if moving and random.random() < 0.65 else list(kinds))
        action, end = random.choice(kinds[kind])
        self.kinds.add(kind)
        self.state = end.state
        if end.writes and "lost-response" in self.faults and random.random() < 0.1:
            self.steps += [Step(action, Fault("lost-response")), Step(RETRY)][: random.randint(1, 2)]
        else:
            self.steps.append(Step(action))

    def teardown(self) -> None:
        if self.steps:
            self.walks[Trace(self.setup, tuple(self.steps))] = len(self.kinds)


def _rule_for(verb: str) -> Any:
    def take(self: Walk, choice: int) -> None:
        self.take(choice, lambda action: action.verb == verb)

    take.__name__ = f"do_{verb}"
    return rule(choice=CHOICE)(take)


def random_traces(
    model: Model[Any],
    starts: Sequence[Start],
    verbs: Sequence[str],
    faults: Sequence[str],
    count: int,
    length: int,
    seed: int,
) -> list[Trace]:
    walks: dict[Trace, int] = {}
    rules = {f"do_{verb}": _rule_for(verb) for verb in verbs}
    machine = type(
        "Machine", (Walk,), {"model": model, "starts": starts, "faults": faults, "walks": walks, **rules}
    )
    Seeded.random = Random(seed)
    every_setting = settings(
        backend="aftercrash",
        database=None,
        deadline=None,
        derandomize=True,
        max_examples=count * SPARE,
        phases=[Phase.generate],
        stateful_step_count=length + 1,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    run_state_machine_as_test(machine, settings=every_setting)
    richest = set(sorted(walks, key=lambda trace: -walks[trace])[:count])
    return [trace for trace in walks if trace in richest]
