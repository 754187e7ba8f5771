"""One random trace on the live target. Each step is chosen from what the oracle knows by then."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from aftercrash.api.contract import Action
from aftercrash.execute.bench import Bench
from aftercrash.execute.execution import Execution, Passed, StepRecord
from aftercrash.execute.faults import KINDS
from aftercrash.oracle.space import drift, ends, moves, sendable
from aftercrash.traces.trace import (
    CALLER_ONLY,
    CONTINUE,
    CRASH,
    LEASE_EXPIRY,
    LOST_RESPONSE,
    POWER_LOSS,
    RESTART,
    RETRY,
    Fault,
    Point,
    Step,
    Trace,
)

T = TypeVar("T")
MOST_FAULTS = 3
"""Of those at points, in one walk. Each costs a restart, and leaves less known about the store."""
LONGEST_HOLD = 3
MOST_STATES = 4

Drawn = Mapping[str, Mapping[str, Any]]
"""Values from the model's strategies, by verb and argument."""


class Choice(NamedTuple):
    """What a rule draws. Each number picks among options that only the running walk knows."""

    state: int
    kind: int
    action: int
    point: int
    form: int
    changes_state: bool
    new_kind: bool
    """Prefer a kind of step that the walk has not taken yet."""
    after_a_write: bool
    """Prefer such a point for a fault, as most points are locks."""
    uses_drawn: bool


class Aim(NamedTuple):
    """What a walk sets out to do."""

    start: int
    watched: bool
    """Without this, it meets only the faults that need no point."""
    calm: int = 0
    """How many steps write before a fault at a point may come."""
    due: str = ""
    """A fault that comes as soon as one may, whichever rule is running."""


class Kind(NamedTuple):
    """A kind of step: its verb, and how the model decides it."""

    verb: str
    marks: frozenset[str]
    changes_state: bool
    drawn: bool


class Placer:
    """Puts each fault at a point that the walks have tried least.

    Hypothesis may run an example again, so the same choice after the same steps always gets the same fault.
    """

    def __init__(self) -> None:
        self._tried: Counter[tuple[str, str, Point]] = Counter()
        self._placed: dict[Hashable, Fault] = {}

    def place(self, before: Trace, name: str, passed: Sequence[Passed], choice: Choice) -> Fault | None:
        fitting = [each for each in passed if KINDS[name].fits(each.point)]
        if name == LOST_RESPONSE:
            fitting = [each for each in fitting if each.point.on_wire] or fitting
        if not fitting:
            return None
        verb, key = fitting[0].call.verb, (before, fitting[0].call, name, choice)
        if key not in self._placed:
            least = min(self._tried[verb, name, each.point] for each in fitting)
            fitting = [each for each in fitting if self._tried[verb, name, each.point] == least]
            if choice.after_a_write and name != LOST_RESPONSE:
                fitting = [each for each in fitting if each.after] or fitting
            point = _pick(fitting, choice.point).point
            self._tried[verb, name, point] += 1
            self._placed[key] = _pick(_forms(name, point), choice.form)
        return self._placed[key]


class Walk:
    def __init__(self, bench: Bench, aim: Aim, placer: Placer, faulted: Counter[Kind] | None = None) -> None:
        """`faulted` counts the faults that each kind of writing step has met. Walks may share it."""
        self._bench, self._watched, self._calm, self.due = bench, aim.watched, aim.calm, aim.due
        self._placer = placer
        self._faulted = Counter() if faulted is None else faulted
        self._injected = self._held_for = 0
        self._restarted = False
        self._drawn: Drawn = {}
        self._tried: set[Hashable] = set()
        self._kinds_taken: set[Kind] = set()
        bench.sandbox.watch(aim.watched)
        self.execution = self._replay(Trace(tuple(_pick(bench.scenario.starts, aim.start).actions), ()))

    def step(self, step: Step) -> StepRecord:
        record = self.execution.step(step)
        self._held_for = self._held_for + 1 if self.execution.calls.held() else 0
        return record

    def release(self, actor: str) -> None:
        """Let held calls go on until an actor is free to call again."""
        while self.execution.is_busy(actor) and not self.execution.failure:
            self.step(Step(CONTINUE))

    def act(self, choice: Choice, drawn: Drawn, verb: str = "", fault: str = "") -> None:
        """Take one of the model's actions, of this verb and with this fault where that can be done.

        The drawn values stay until others replace them.
        """
        self._drawn = {**self._drawn, **drawn}
        if self._held_for > LONGEST_HOLD:
            self.step(Step(CONTINUE))
            return
        if not (chosen := self._choose(choice._replace(changes_state=True) if fault else choice, verb)):
            return
        action, kind = chosen
        # Off the wire, a response can be lost only at the reply, which needs no look at the points.
        needs_points = fault != LOST_RESPONSE or self._bench.sandbox.server
        at_point = self.due or (fault if needs_points else "")
        if at_point and self._may_inject() and self._has_its_turn(kind):
            self._inject(action, kind, at_point, choice)
        elif fault == LOST_RESPONSE and action.verb != "clock":
            self.step(Step(action, Fault(LOST_RESPONSE)))
        else:
            self.step(Step(action))
        if self._takes_faults(kind):
            self._calm -= 1
            self._faulted.setdefault(kind, 0)

    def engine_step(self, action: Action, choice: Choice) -> None:
        """Retry, go on or restart. Where that would do nothing, the walk takes an action instead."""
        calls = self.execution.calls
        if action == RESTART and self._may_inject() and not self._restarted:
            self._restarted = True
            self.step(Step(RESTART))
        elif (action == RETRY and calls.unanswered) or (action == CONTINUE and calls.held()):
            self.step(Step(action))
        else:
            self.act(choice, {})

    def _takes_faults(self, kind: Kind) -> bool:
        return kind.changes_state and kind.verb != "clock" and self._bench.scenario.faults_reach(kind.verb)

    def _has_its_turn(self, kind: Kind) -> bool:
        """Without turns, the steps that every walk begins with would get most of the faults.

        It is always the turn of a drawn value, since no other search meets one.
        """
        least = min(self._faulted.values(), default=0)
        return self._takes_faults(kind) and (kind.drawn or self._faulted[kind] <= least)

    def _may_inject(self) -> bool:
        calm = self._calm > 0 or bool(self.execution.calls.pending)
        return self._watched and not calm and self._injected < MOST_FAULTS

    def _choose(self, choice: Choice, verb: str) -> tuple[Action, Kind] | None:
        state = _pick(drift(self._bench.model, self.execution.states())[:MOST_STATES], choice.state)
        drawn = self._drawn if choice.uses_drawn else {}
        options = self._options(state, drawn, lambda action: action.verb == verb) if verb else {}
        options = options or self._options(state, drawn, lambda action: True)
        if not options:
            self._tried.clear()
            options = self._options(state, drawn, lambda action: True)
        if not (kinds := list(options)):
            return None
        if choice.changes_state:
            kinds = [kind for kind in kinds if kind.changes_state] or kinds
        if choice.new_kind:
            kinds = [kind for kind in kinds if kind not in self._kinds_taken] or kinds
        kind = _pick(kinds, choice.kind)
        action = _pick(options[kind], choice.action)
        self._tried.add((state, action))
        self._kinds_taken.add(kind)
        return action, kind

    def _options(
        self, state: Any, drawn: Drawn, wanted: Callable[[Action], bool]
    ) -> dict[Kind, list[Action]]:
        """The actions that this walk has not yet taken in a state, by kind."""
        model, options = self._bench.model, defaultdict(list)
        for bounded in filter(wanted, moves(model, state, LEASE_EXPIRY in self._bench.job.faults)):
            action = _with_values(bounded, drawn.get(bounded.verb, {}))
            if (state, action) in self._tried or self.execution.is_busy(action.actor):
                continue
            if found := ends(model, state, action):
                end = next((each for each in found if each.state != state), found[0])
                options[Kind(end.request.verb, end.marks, end.state != state, action is not bounded)].append(
                    action
                )
        return options

    def _inject(self, action: Action, kind: Kind, name: str, choice: Choice) -> None:
        """A step's points are known only once it has run. So it runs, and the walk then goes back to fault it."""
        before, self.execution.notes_points = self.execution.timeline.trace, True
        record = self.step(Step(action))
        self.execution.notes_points = False
        if record.failure or not (fault := self._placer.place(before, name, record.own_points(), choice)):
            return
        self.execution = self._replay(before)
        if not self.execution.failure and self.step(Step(action, fault)).fault:
            self._injected, self.due = self._injected + 1, ""
            self._faulted[kind] += 1

    def _replay(self, trace: Trace) -> Execution:
        execution = self._bench.fresh(power=self._watched and POWER_LOSS in self._bench.job.faults)
        execution.play(trace)
        return execution


def _forms(name: str, point: Point) -> list[Fault]:
    forms = KINDS[name].at(point)
    if name == CRASH:
        # Most crashes take every process.
        forms += 3 * [each for each in forms if each.how != CALLER_ONLY]
    return forms


def _with_values(action: Action, values: Mapping[str, Any]) -> Action:
    if not (own := {name: _frozen(value) for name, value in values.items() if name in action.args}):
        return action
    sendable(changed := action.but(**own))
    return changed


def _pick(options: Sequence[T], number: int) -> T:
    return options[number % len(options)]


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
