"""One random trace on the live target. Each step is chosen from what the oracle knows by then."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from aftercrash.api.contract import Action
from aftercrash.api.scenario import Start
from aftercrash.execute.bench import Bench
from aftercrash.execute.execution import Execution, Passed, StepRecord
from aftercrash.execute.faults import KINDS
from aftercrash.oracle.space import End, drift, ends, moves, sendable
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
    Step,
    Trace,
)

T = TypeVar("T")
MOST_FAULTS = 3
"""Of those at points, in one walk. Each costs a restart, and leaves less known about the store."""
LONGEST_HOLD = 3
MOST_STATES = 4


class Choice(NamedTuple):
    """What a rule draws. Each number picks among options that only the running walk knows."""

    kind: int
    action: int
    point: int


class Walk:
    def __init__(self, bench: Bench, start: Start, faults: Collection[str], watched: bool) -> None:
        """Without `watched`, it meets only the faults that need no point."""
        self._bench, self._faults, self._watched = bench, faults, watched
        self.calm = 0
        """How many more steps must write before a fault at a point may come."""
        self.due = ""
        """A fault that comes as soon as one may, whichever rule is running."""
        self.drawn: dict[str, Mapping[str, Any]] = {}
        """By verb, arguments from the model's strategies that its next step takes."""
        self.faulted: Counter[Hashable] = Counter()
        """How often each kind of writing step has met a fault at a point. Walks may share it."""
        self._injected = self._held_for = 0
        self._restarted = False
        self._tried: set[Hashable] = set()
        self._kinds_taken: set[Hashable] = set()
        bench.sandbox.watch(watched)
        self.execution = self._replay(Trace(tuple(start.actions), ()))

    def step(self, step: Step) -> StepRecord:
        record = self.execution.step(step)
        self._held_for = self._held_for + 1 if self.execution.calls.held() else 0
        return record

    def release(self, actor: str) -> None:
        """Let held calls go on until an actor is free to call again."""
        while self.execution.is_busy(actor) and not self.execution.failure:
            self.step(Step(CONTINUE))

    def act(self, choice: Choice, verb: str = "", fault: str = "") -> None:
        """Take one of the model's actions, of this verb and with this fault where that can be done."""
        if self._held_for > LONGEST_HOLD:
            self.step(Step(CONTINUE))
            return
        if not (chosen := self._choose(choice, verb, must_write=bool(fault))):
            return
        action, end = chosen
        # Off the wire, a response can be lost only at the reply, which needs no look at the points.
        at_reply = fault == LOST_RESPONSE and not (self._watched and self._bench.sandbox.server)
        kind = self.due if at_reply else self.due or fault
        if kind and self._may_inject() and self._has_its_turn(end):
            self._inject(action, end, kind, choice.point)
        elif fault == LOST_RESPONSE and action.verb != "clock":
            self.step(Step(action, Fault(LOST_RESPONSE)))
        else:
            self.step(Step(action))
        if self._takes_faults(end):
            self.calm -= 1
            self.faulted.setdefault(_kind(end), 0)

    def engine_step(self, action: Action, choice: Choice) -> None:
        """Retry, go on or restart. Where that would do nothing, the walk takes an action instead."""
        calls = self.execution.calls
        if action == RESTART and self._may_inject() and not self._restarted:
            self._restarted = True
            self.step(Step(RESTART))
        elif (action == RETRY and calls.unanswered) or (action == CONTINUE and calls.held()):
            self.step(Step(action))
        else:
            self.act(choice)

    def _takes_faults(self, end: End) -> bool:
        return end.writes and self._bench.scenario.faults_reach(end.request.verb)

    def _has_its_turn(self, end: End) -> bool:
        """Without turns, the steps that every walk begins with would get most of the faults."""
        return self._takes_faults(end) and self.faulted[_kind(end)] <= min(self.faulted.values(), default=0)

    def _may_inject(self) -> bool:
        calm = self.calm > 0 or bool(self.execution.calls.pending)
        return self._watched and not calm and self._injected < MOST_FAULTS

    def _choose(self, choice: Choice, verb: str, must_write: bool) -> tuple[Action, End] | None:
        """Two steps in three change the state, and half are of a kind that is new to the walk if there is one."""
        state = _pick(drift(self._bench.model, self.execution.states())[:MOST_STATES], choice.point)
        kinds = self._options(state, lambda action: action.verb == verb) if verb else {}
        kinds = kinds or self._options(state, lambda action: True)
        if not kinds:
            self._tried.clear()
            kinds = self._options(state, lambda action: True)
        moving = [kind for kind in kinds if kind[0]]
        wanted = moving if moving and (must_write or choice.kind % 3 < 2) else list(kinds)
        if choice.kind % 2:
            wanted = [kind for kind in wanted if kind not in self._kinds_taken] or wanted
        if not wanted:
            return None
        kind = _pick(wanted, choice.kind // 6)
        action, end = _pick(kinds[kind], choice.action)
        self._tried.add((state, action))
        self._kinds_taken.add(kind)
        return action, end

    def _options(self, state: Any, wanted: Callable[[Action], bool]) -> dict[Any, list[tuple[Action, End]]]:
        """The actions that this walk has not yet taken in a state, by how the model decides them."""
        model, kinds = self._bench.model, defaultdict(list)
        for action in filter(wanted, moves(model, state, LEASE_EXPIRY in self._faults)):
            action = self._with_drawn(action)
            if (state, action) in self._tried or self.execution.is_busy(action.actor):
                continue
            if found := ends(model, state, action):
                end = next((each for each in found if each.state != state), found[0])
                kinds[end.state != state, _kind(end)].append((action, end))
        return kinds

    def _with_drawn(self, action: Action) -> Action:
        if not (drawn := self.drawn.get(action.verb)):
            return action
        changed = action.but(**{name: _frozen(value) for name, value in drawn.items() if name in action.args})
        sendable(changed)
        return changed

    def _inject(self, action: Action, end: End, kind: str, number: int) -> None:
        """A step's points are known only once it has run. So it runs, and the walk then goes back to fault it."""
        before, self.execution.notes_points = self.execution.timeline.trace, True
        record = self.step(Step(action))
        self.execution.notes_points = False
        if record.failure or not (fault := _placed(kind, record.own_points(), number)):
            return
        self.execution = self._replay(before)
        if not self.execution.failure and self.step(Step(action, fault)).fault:
            self._injected, self.due = self._injected + 1, ""
            self.faulted[_kind(end)] += 1

    def _replay(self, trace: Trace) -> Execution:
        execution = self._bench.fresh(power=self._watched and POWER_LOSS in self._faults)
        execution.play(trace)
        return execution


def _kind(end: End) -> Hashable:
    return end.request.verb, end.marks


def _placed(kind: str, passed: Sequence[Passed], number: int) -> Fault | None:
    """A fault at one of a step's points. Most points are locks, so half the time it follows a write."""
    fitting = [each for each in passed if KINDS[kind].fits(each.point)]
    if kind == LOST_RESPONSE:
        fitting = [each for each in fitting if each.point.on_wire] or fitting
    elif number % 2:
        fitting = [each for each in fitting if each.after] or fitting
    if not fitting:
        return None
    faults = KINDS[kind].at(_pick(fitting, number // 2).point)
    if kind == CRASH and number % 7 > 1:
        faults = [each for each in faults if each.how != CALLER_ONLY]
    return _pick(faults, number // 11)


def _pick(options: Sequence[T], number: int) -> T:
    return options[number % len(options)]


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
