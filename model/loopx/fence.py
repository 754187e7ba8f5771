"""The GoalRef fence: a goal is retired and made anew under its old name, while a Turn of the old one runs.

Until the goal starts to close, a Turn is exactly as the settlement model has it. Turn 1 belongs to the old
goal, and Turn 3 to the new one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from aftercrash import Action, Continue, Eventually, Model, Outcome, Rule, in_steps
from aftercrash.api.sequence import Continuation, Steps
from aftercrash.model.loopx.settlement import state as settlement_state
from aftercrash.model.loopx.settlement.model import Settlement
from aftercrash.model.loopx.settlement.state import FINISHED, Turn

_RFC = "LoopX: docs/architecture/rfcs/goal-instance-identity-and-orphan-recovery-v0.md"

RECREATES = Rule("a goal with no effect in doubt is recreated once", _RFC, claim="recovery progress")
DRAINS = Rule("a goal is not recreated while an effect is in doubt", _RFC)
CLOSED = Rule("a closing goal admits no new effect", _RFC)
STALE = Rule("a Turn of a retired goal commits nothing and runs no host", _RFC)
WAITS = Rule("recreation may wait for a Turn that has begun to settle", _RFC, left_open=True)

OLD, NEW = Action("run", turn="turn 1"), Action("run", "b", turn="turn 3")
RESUME, RECREATE = OLD.but(retry=True), Action("recreate", "operator")
TROUBLES: tuple[dict[str, str], ...] = (
    {},
    {"validator": "asks for repair"},
    {"scheduler": "pending"},
    *(
        {effect: way}
        for effect in ("writeback", "spend")
        for way in ("refuses", "times out", "loses its reply")
    ),
    {"host": "terminal", "closeout": "loses its reply"},
)


class State(NamedTuple):
    turns: settlement_state.State = settlement_state.State()
    closing: bool = False
    """A recreation has begun and not ended."""
    retired: bool = False
    reconciled: bool = False
    """The old Turn was resumed to its end since the goal began to close."""

    @property
    def old(self) -> Turn:
        return self.turns.turn(OLD["turn"])


def _recreate(request: Action) -> Steps:
    yield _close
    yield _publish
    yield _reopen


def _close(state: State) -> Iterator[Continue[State]]:
    yield Continue(state._replace(closing=True), rule=RECREATES)


def _publish(state: State) -> Iterator[Outcome[State] | Continue[State]]:
    if state.retired:
        yield from _reopen(state)
    elif state.old.prepared:
        yield Outcome(state, {"ok": False, "error": "drain_required"}, DRAINS)
    else:
        yield Continue(state._replace(retired=True), rule=RECREATES)
        unsettled = state.old.status not in FINISHED and not state.reconciled
        if state.old.validated and (state.turns.running or unsettled):
            yield Outcome(state, {"ok": False, "error": "drain_required"}, WAITS)


def _reopen(state: State) -> Iterator[Outcome[State]]:
    yield Outcome(state._replace(closing=False), {"ok": True}, RECREATES)


@dataclass(frozen=True)
class Fence(Model[State]):
    settlement: Settlement

    bounds = "one recreation; one Turn of the old goal and one of the new"
    leaves_out = ("LoopX's own providers and Todos, which refuse such a goal", "host sessions")
    rules = (RECREATES, DRAINS, CLOSED, STALE, WAITS)
    recovery_steps = 3
    eventually = {
        "a recreation that began comes to an end": Eventually(
            lambda state: not state.closing, assuming="the old Turn is resumed, and its providers answer"
        )
    }

    def initial(self) -> State:
        return State()

    def actions(self, state: State) -> Iterable[Action]:
        yield from (RECREATE, NEW)
        if state.old.status:
            yield RESUME
            if state.old.prepared:
                yield RESUME.but(readback="unknown")
        else:
            yield from (OLD.but(**trouble) for trouble in TROUBLES)

    def bind(self, state: State, action: Action) -> Action | None:
        return None if action == NEW and (state.closing or not state.retired) else action

    def step(self, state: State, request: Action) -> Iterable[Outcome[State]]:
        if request.actor == RECREATE.actor:
            return in_steps(_recreate, state, request)
        inner: Iterable[Outcome[Any]] = self.settlement.step(state.turns, request)
        usual = [each._replace(state=state._replace(turns=each.state)) for each in inner]
        if request["turn"] == NEW["turn"] or not (state.closing or state.retired):
            return usual
        return self._stale(state, request, usual) if state.retired else self._drain(state, request, usual)

    def _drain(self, state: State, request: Action, usual: list[Outcome[Any]]) -> Iterator[Outcome[State]]:
        """What was admitted may finish. The Turn may stop at any step, and must before another effect."""
        old = state.old
        outcomes = [each for each in usual if old.prepared or not each.state.old.prepared]
        # It can't walk away from an effect that has committed, but may drop the intent for one that has not.
        if isinstance(request, Continuation) and old.committed == old.checkpointed:
            for status in dict.fromkeys([old.status, old.status and "failed"]):
                turns = state.turns.put(OLD["turn"], old._replace(status=status, prepared=False))
                outcomes.append(Outcome(state._replace(turns=turns.released(request)), {"ok": False}))
        resumed = isinstance(request, Continuation) and request.request == RESUME
        for each in outcomes:
            reconciled = state.reconciled or (resumed and not each.then)
            yield each._replace(state=each.state._replace(reconciled=reconciled), rule=CLOSED)

    def _stale(self, state: State, request: Action, usual: list[Outcome[Any]]) -> Iterator[Outcome[State]]:
        if not isinstance(request, Continuation):
            history = {} if state.old.status in FINISHED else {"ok": False}
            yield Outcome(state, {**history, "ran_host": False}, STALE)
            return
        yield Outcome(state._replace(turns=state.turns.released(request)), {"ok": False}, STALE)
        # A host that was already admitted may run on, but nothing of it may be stored.
        for each in usual:
            if each.state.old._replace(host_runs=state.old.host_runs) == state.old:
                yield each._replace(rule=STALE)

    def view(self, state: State) -> Any:
        return {"recreations": int(state.retired), "turns": self.settlement.view(state.turns)}

    def crashed(self, state: State, actor: str | None) -> State:
        return state._replace(turns=self.settlement.crashed(state.turns, actor))

    def abandoned(self, state: State, step: Action) -> Iterable[State]:
        if step.actor == RECREATE.actor:
            return [state]
        return [state._replace(turns=turns) for turns in self.settlement.abandoned(state.turns, step)]

    def recover(self, state: State) -> Action | None:
        if not state.closing:
            return None
        return RECREATE if state.retired or state.reconciled else RESUME
