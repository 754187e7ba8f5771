"""LoopX's Turns on fixture providers. `run` starts or resumes one, by the steps in call.py."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from aftercrash import ANY, Action, Continue, Eventually, Model, OneOf, Outcome, Rule, Transition, in_steps
from aftercrash.api.contract import is_at_least
from aftercrash.api.sequence import AtomicStep, Continuation, Steps
from aftercrash.model.loopx.settlement import boundary, rules
from aftercrash.model.loopx.settlement.call import Call, Step
from aftercrash.model.loopx.settlement.rules import EFFECTS
from aftercrash.model.loopx.settlement.state import (
    AGENTS,
    CHECKPOINTS,
    FINISHED,
    MATERIAL,
    SECOND_TURN,
    SINCE,
    State,
    Turn,
    troubles,
)

RIVALS = {"run_the_next_turn": SECOND_TURN, "run_another_agent": "turn 3"}
"""Each has a verb of its own, so that every search tries it against a held Turn."""
IN_FLIGHT = {"ok": False, "status": "in flight", "ran_host": False}


def _resumes(result: str) -> Any:
    def met(step: Transition[State]) -> bool:
        return step.rule is rules.SAVED and step.before.turns[0].result == result

    return met


@dataclass(frozen=True)
class Settlement(Model[State]):
    release: tuple[int, ...] = (2, 1, 1)

    bounds = "three Turns of two agents on one goal; one kind of trouble in each call; four host runs a Turn"
    leaves_out = (
        "leases, quota and the Todo's own state: the providers are fixtures",
        "a completion intent that changes between attempts",
        "a completion whose validator proves only progress, on which the documents disagree",
        "host sessions, start admission and subagents",
    )
    always = {
        "nothing commits before validation": lambda s: all(t.validated or not t.committed for t in s.turns),
        "no receipt is invented": lambda s: all(t.checkpointed <= t.committed for t in s.turns),
        "an effect in doubt has its intent": lambda s: all(
            t.committed <= t.checkpointed + t.prepared for t in s.turns
        ),
    }
    sometimes = {f"a saved {result} result is resumed": _resumes(result) for result in MATERIAL}
    eventually = {
        "every Turn that began is settled or stopped": Eventually(
            done=lambda s: all(t.status in ("", *FINISHED) for t in s.turns),
            assuming="the host, the validator and the providers come back, and a failed Turn is retried",
            gate=lambda s: "the host's budget is spent" if any(t.spent_budget() for t in s.turns) else None,
        )
    }

    def __post_init__(self) -> None:
        promised = tuple(rule for rule in (*rules.RULES, *boundary.RULES) if rule.holds_for(self.release))
        object.__setattr__(self, "rules", promised)

    def has(self, since: str) -> bool:
        return is_at_least(self.release, since)

    def initial(self) -> State:
        return State()

    def actions(self, state: State) -> Iterable[Action]:
        turn = state.turns[0]
        run = Action("run", turn="turn 1")
        if turn.status == "failed":
            yield run
            run = run.but(retry=True)
        yield run
        yield from (run.but(**trouble) for trouble in troubles(turn))
        yield from (Action(verb, "b") for verb in RIVALS)
        if turn.status:
            yield Action("inspect", "b", turn="turn 1")
        if turn.status == "in_progress":
            yield from (Action("intrude", "b", turn="turn 1", other=other) for other in ("agent", "Todo"))
        if state == State():
            yield from boundary.ACTIONS

    def bind(self, state: State, action: Action) -> Action | None:
        """A release is not asked for what it does not have yet."""
        if action.verb in RIVALS:
            return action.but("run", turn=RIVALS[action.verb])
        if action.verb in boundary.VERBS:
            return action if self.has(boundary.cases(action).since) else None
        if action.verb == "intrude" and not state.turn(action["turn"]).validated:
            return None
        return (
            action
            if all(self.has(SINCE.get(part, "")) for part in (action.verb, *action.args.items()))
            else None
        )

    def step(self, state: State, request: Action) -> Iterable[Outcome[State]]:
        if request.verb == "run":
            return in_steps(self._run, state, request)
        if request.verb in boundary.VERBS:
            cases = boundary.cases(request)
            return [Outcome(state, cases.decisions, cases.rule)]
        if request.verb == "inspect":
            return [Outcome(state, *self._inspect(state.turn(request["turn"])))]
        if rules.LANE.holds_for(self.release):
            return in_steps(_intrude, state, request)
        return _turn_away(request, state)

    def _run(self, request: Action) -> Steps:
        start, refuses = yield partial(self._take_lane, request)
        # The call alone can change its Turn, so the rest is fixed once it has the lane.
        yield from _rest_of_call(self.release, request, start, refuses)

    def _take_lane(self, request: Action, state: State) -> list[Outcome[State] | Continue[State]]:
        name = request["turn"]
        if rules.LANE.holds_for(self.release):
            if state.is_lane_taken(request):
                return [Outcome(state, IN_FLIGHT, rules.LANE)]
        elif any(each.turn == name for each in state.running):
            return []
        turn, state = state.turn(name), state.entered(request)
        last_attempt = turn.budget and turn.attempts >= turn.budget
        may_refuse = not turn.result and (turn.lasting or last_attempt) and not turn.spent_budget()
        ways = (False, True) if may_refuse else (False,)
        return [Continue(state, (turn, refuses), rules.LANE_TAKEN) for refuses in ways]

    def _inspect(self, turn: Turn) -> tuple[dict[str, Any], Rule]:
        if not turn.status:
            return {"ok": False}, rules.INSPECTS
        reply: dict[str, Any] = {"ok": True, "status": turn.status}
        if turn.status != "failed" and not turn.spent_budget():
            goes_on = turn.status not in FINISHED
            reply |= {"can_continue": goes_on, "runs_host": goes_on and not turn.result}
        if not rules.DOUBTS.holds_for(self.release):
            return reply, rules.INSPECTS
        for index, key in enumerate(("wrote", "spent")):
            reply[key] = None if turn.prepared and turn.checkpointed == index else turn.checkpointed > index
        reply["ran_host"] = True if turn.result else OneOf(True, None) if turn.attempts else False
        return reply, rules.DOUBTS if turn.prepared else rules.INSPECTS

    def view(self, state: State) -> Any:
        return {
            name: self._stored(turn) for name, turn in zip(AGENTS, state.turns, strict=True) if turn.status
        }

    def _stored(self, turn: Turn) -> Mapping[str, Any]:
        intent = EFFECTS[turn.checkpointed] if turn.prepared else None
        return {
            "status": turn.status,
            "reached": CHECKPOINTS[bool(turn.result) + turn.validated + turn.checkpointed],
            "intent": intent if self.has(rules.INTENT_SHOWN) else ANY,
            "attempts": turn.attempts if rules.TRANSIENT.holds_for(self.release) else ANY,
            "host runs": turn.host_runs,
            **{f"{effect}s": int(turn.committed > index) for index, effect in enumerate(EFFECTS)},
            "in order": True,
            "written": turn.result if turn.committed else None,
        }

    def crashed(self, state: State, actor: str | None) -> State:
        return state._replace(
            running=frozenset(each for each in state.running if actor not in (None, each.actor))
        )

    def abandoned(self, state: State, step: Action) -> Iterable[State]:
        return [state.released(step) if isinstance(step, Continuation) else state]

    def recover(self, state: State) -> Action | None:
        for name, turn in zip(AGENTS, state.turns, strict=True):
            if turn.status not in ("", *FINISHED) and not turn.spent_budget():
                run = Action("run", turn=name)
                return run.but(retry=True) if turn.status == "failed" else run
        return None


def _intrude(request: Action) -> Steps:
    """The lane comes before the journal, and only the journal shows that the identity is wrong."""
    yield partial(_enter, request)
    yield partial(_turn_away, request)


def _enter(request: Action, state: State) -> list[Outcome[State] | Continue[State]]:
    if state.is_lane_taken(request):
        return [Outcome(state, IN_FLIGHT, rules.LANE)]
    return [Continue(state.entered(request), None, rules.LANE_TAKEN)]


def _turn_away(request: Action, state: State) -> list[Outcome[State]]:
    refused = {"ok": False} if state.turn(request["turn"]).status == "in_progress" else {}
    return [Outcome(state.released(request), {**refused, "ran_host": False}, rules.IDENTITY)]


@lru_cache(4096)
def _rest_of_call(release: tuple[int, ...], request: Action, start: Turn, refuses: bool) -> list[AtomicStep]:
    steps = list(Call(release, request, start).steps(refuses))
    return [*(partial(_store, request, step) for step in steps), partial(_leave, request, steps[-1])]


def _store(request: Action, step: Step, state: State) -> list[Continue[State]]:
    return [Continue(state.put(request["turn"], step.turn), None, step.rule)]


def _leave(request: Action, last: Step, state: State) -> list[Outcome[State]]:
    return [Outcome(state.released(request), last.reply, last.rule)]
