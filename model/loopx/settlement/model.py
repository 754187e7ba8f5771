"""One LoopX Turn: host, validator, writeback, spend, closeout, scheduler.

`run` starts or resumes a Turn. Its arguments say how the host, the validator and each provider behave
this time; whatever is not named behaves well. Each stage below yields the Turn as it stands after each
durable step, so a crash leaves one of those states.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from aftercrash.api.contract import Action, Eventually, Model, Outcome, Rule, Transition
from aftercrash.api.patterns import ANY, OneOf
from aftercrash.model.loopx.settlement import boundary, rules
from aftercrash.model.loopx.settlement.rules import EFFECTS
from aftercrash.model.loopx.settlement.state import (
    AGENTS,
    BAD_COMPLETIONS,
    BAD_READBACKS,
    BUDGETS,
    CHECKPOINTS,
    CONTINUATIONS,
    FAILURES,
    FINISHED,
    MATERIAL,
    NO_VERDICTS,
    PENDING,
    SINCE,
    STOPS,
    VERDICTS,
    State,
    Turn,
    troubles,
)

RIVALS = {"run_the_next_turn": "turn 2", "run_another_agent": "turn 3"}
"""Each has a verb of its own, so that every search tries it against a held Turn."""
ANSWERS = {"loses its reply": "none", "cancelled": "none", "foreign": "invalid", "unclear": "unclear"}
AFTER = {"none": rules.AFTER_SILENCE, "invalid": rules.AFTER_EVIDENCE}


class Step(NamedTuple):
    turn: Turn
    rule: Rule | None = None
    """None leaves the last rule in force."""
    reply: dict[str, Any] | None = None
    """Ends the call."""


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
        promised = tuple(rule for rule in (*rules.RULES, *boundary.RULES) if self.has(rule.since))
        object.__setattr__(self, "rules", promised)

    def has(self, since: str) -> bool:
        return not since or self.release >= tuple(map(int, since.split(".")))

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
        if request.verb in boundary.VERBS:
            cases = boundary.cases(request)
            return [Outcome(state, cases.decisions, cases.rule)]
        name = request["turn"]
        turn = state.turn(name)
        if request.verb == "go on":
            return [self._go_on(state, request)]
        if request.verb == "inspect":
            return [Outcome(state, *self._inspect(turn))]
        if request.verb == "intrude":
            refused = {"ok": False} if turn.status == "in_progress" else {}
            return [Outcome(state, {**refused, "ran_host": False}, rules.IDENTITY)]
        if self.has(rules.LANE.since) and any(AGENTS[other] == AGENTS[name] for other, _ in state.running):
            return [Outcome(state, {"ok": False, "status": "in flight", "ran_host": False}, rules.LANE)]
        if any(other == name for other, _ in state.running):
            return []
        state = state._replace(running=state.running | {(name, request.actor)})
        begin = Action("go on", request.actor, turn=name, call=request, start=turn, at=0)
        may_refuse = not turn.result and (turn.lasting or turn.attempts >= (turn.budget or turn.attempts + 1))
        ways = (False, True) if may_refuse and not turn.spent_budget() else (False,)
        return [Outcome(state, None, rules.LANE_TAKEN, then=begin.but(refuse=refuse)) for refuse in ways]

    def _go_on(self, state: State, at: Action) -> Outcome[State]:
        """Take a call's next step. It alone can change its Turn, so its steps are fixed when it begins."""
        steps = _steps(self, at["start"], at["call"], at["refuse"])
        turn, rule, reply = steps[min(at["at"], len(steps) - 1)]
        assert rule is not None
        if at["at"] < len(steps):
            return Outcome(state.put(at["turn"], turn), None, rule, then=at.but(at=at["at"] + 1))
        return Outcome(state.released(at), reply, rule)

    def admit(self, turn: Turn, call: Action, refuse: bool) -> Iterator[Step]:
        if turn.status in FINISHED:
            yield Step(turn, rules.REPLAYS, {"replayed": True})
        elif turn.status == "failed" and not call.get("retry"):
            yield Step(turn, rules.RETRY_GATE, {"replayed": True})
        elif turn.spent_budget() and turn.status == "failed":
            yield Step(turn, rules.BUDGET, {"status": "blocked"})
        elif turn.spent_budget():
            yield Step(turn, rules.BUDGET_INTERRUPTED, {"status": ANY})
        elif refuse:
            yield Step(turn._replace(budget=turn.host_runs), rules.MAY_REFUSE, {"status": "blocked"})
        elif turn.status == PENDING:
            yield Step(turn, rules.CADENCE_RESUMES)
        else:
            rule = rules.SAVED if turn.result else rules.HOST_AGAIN if turn.status else rules.SETTLES
            yield Step(turn._replace(status="in_progress", failure=""), rule)

    def host(self, turn: Turn, call: Action) -> Iterator[Step]:
        if turn.result:
            return
        host = call.get("host", "progress")
        yield Step(turn := turn._replace(attempts=turn.attempts + 1))
        yield Step(turn := turn._replace(host_runs=turn.host_runs + 1))
        if host == "cancelled":
            yield Step(turn, rules.CANCELLED, {"status": "cancelled"})
        budget = BUDGETS.get(host) if self.has(rules.TRANSIENT.since) else None
        turn = turn._replace(budget=budget, lasting=False)
        if budget:
            declared = {"retryable": True, "attempt": turn.attempts, "budget": turn.budget}
            yield Step(turn.failed("host_failure"), rules.TRANSIENT, declared)
        elif host in ("out of quota", "dies", *BUDGETS):
            turn = turn._replace(lasting=True).failed("host_failure")
            yield Step(turn, rules.HOST_FAILS, {"retryable": False})
        elif host in ("malformed", "foreign"):
            yield Step(turn.failed("validation_failed"), rules.CANDIDATE, {})
        else:
            yield Step(turn._replace(result=host))

    def validate(self, turn: Turn, call: Action) -> Iterator[Step]:
        verdict = call.get("validator")
        if turn.result in STOPS:
            yield Step(turn._replace(status="stopped", validated=True), rules.STOPS, {})
        elif turn.validated:
            return
        elif verdict in VERDICTS:
            reply = {"validation": "failed", "recovery": VERDICTS[verdict]}
            yield Step(turn.failed("validation_failed"), rules.CRITERION, reply)
        elif verdict in NO_VERDICTS:
            doubt = {
                "validation": OneOf("inconclusive", "unavailable"),
                "recovery": OneOf(*VERDICTS.values()),
            }
            yield Step(turn.failed("validation_failed"), rules.NO_EVIDENCE, doubt)
        else:
            yield Step(turn._replace(validated=True))

    def settle(self, turn: Turn, call: Action) -> Iterator[Step]:
        for index in range(turn.checkpointed, len(turn.effects())):
            effect, failure, way = EFFECTS[index], FAILURES[index], call.get(EFFECTS[index])
            completes = turn.result in CONTINUATIONS and index == (2 if turn.result == "terminal" else 0)
            if turn.prepared:
                readback, there = call.get("readback"), turn.committed > index
                if readback in BAD_READBACKS or (readback in BAD_COMPLETIONS and completes and there):
                    yield Step(turn.failed(failure), rules.UNKNOWN[effect], {})
                yield Step(
                    turn, AFTER.get(turn.answer, rules.ONCE[effect]) if there else rules.ABSENT[effect]
                )
            if turn.committed == index:
                yield Step(turn := turn._replace(prepared=True))
                if way == "refuses":
                    yield Step(turn := turn._replace(prepared=False))
                    yield Step(turn.failed(failure), rules.REFUSED, {"provider_refused": True})
                if way == "times out":
                    yield Step(turn, rules.SILENT, {"status": "no answer"})
                answer = "invalid" if way in BAD_COMPLETIONS and completes else ANSWERS.get(way, "")
                yield Step(turn := turn._replace(committed=index + 1, answer=answer))
                if way == "cancelled":
                    yield Step(turn, rules.CANCELLED, {"status": "cancelled"})
                elif answer == "none":
                    yield Step(turn, rules.SILENT, {"status": "no answer"})
                elif answer == "unclear":
                    yield Step(turn.failed(failure), rules.UNCLEAR, {"provider_refused": False})
                elif answer:
                    yield Step(turn.failed(failure), rules.EVIDENCE, {})
            yield Step(turn := turn._replace(prepared=False, answer="", checkpointed=index + 1))

    def schedule(self, turn: Turn, call: Action) -> Iterator[Step]:
        way, observed, rule = call.get("scheduler"), call.get("observer"), None
        if way == "raises":
            yield Step(turn, rules.CADENCE, {"status": "no answer"})
        cadence = f"{way}, with an observer" if observed else way
        if turn.status == PENDING and observed:
            rule = rules.PROJECTION_RESUMES
        elif way:
            rule = rules.CADENCE_AGAIN if turn.cadence and not turn.cadence.startswith(way) else rules.CADENCE
        elif observed:
            rule = rules.PROJECTION
        turn = turn._replace(status=PENDING if way else "committed", cadence=cadence if way else "")
        receipts = {"receipts": ["validation", *turn.effects()]}
        yield Step(turn, rule, receipts | {"continuation": CONTINUATIONS.get(turn.result)})

    def _inspect(self, turn: Turn) -> tuple[dict[str, Any], Rule]:
        if not turn.status:
            return {"ok": False}, rules.INSPECTS
        reply: dict[str, Any] = {"ok": True, "status": turn.status}
        if turn.status != "failed" and not turn.spent_budget():
            goes_on = turn.status not in FINISHED
            reply |= {"can_continue": goes_on, "runs_host": goes_on and not turn.result}
        if not self.has(rules.DOUBTS.since):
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
            "attempts": turn.attempts if self.has(rules.TRANSIENT.since) else ANY,
            "host runs": turn.host_runs,
            **{f"{effect}s": int(turn.committed > index) for index, effect in enumerate(EFFECTS)},
            "in order": True,
            "written": turn.result if turn.committed else None,
        }

    def crashed(self, state: State, actor: str | None) -> State:
        return state._replace(
            running=frozenset(each for each in state.running if actor not in (None, each[1]))
        )

    def abandoned(self, state: State, step: Action) -> Iterable[State]:
        return [state.released(step) if step.verb == "go on" else state]

    def recover(self, state: State) -> Action | None:
        for name, turn in zip(AGENTS, state.turns, strict=True):
            if turn.status not in ("", *FINISHED) and not turn.spent_budget():
                run = Action("run", turn=name)
                return run.but(retry=True) if turn.status == "failed" else run
        return None


@lru_cache(4096)
def _steps(model: Settlement, start: Turn, call: Action, refuse: bool) -> list[Step]:
    """A call's steps, up to the first that replies. Each carries the rule then in force."""
    steps = list(model.admit(start, call, refuse))
    if start.failure == "validation_failed" and start.result and steps[0].reply is None:
        steps.append(Step(steps[0].turn, rules.RECHECK))
    for stage in (model.host, model.validate, model.settle, model.schedule):
        following = stage(steps[-1].turn, call)
        while steps[-1].reply is None and (step := next(following, None)):
            steps.append(step._replace(rule=step.rule or steps[-1].rule))
    end, rule, said = steps.pop()
    if rule is rules.SETTLES and end.result == "terminal":
        rule = rules.CLOSES
    if rule is rules.SETTLES and call["turn"] == "turn 2":
        rule = rules.NEXT_TURN
    if start.result == "replan" and steps and rule not in rules.NARROW:
        rule = rules.SAVED_REPLAN
    return [*steps, Step(end, rule, _reply(start, end, said or {}))]


def _reply(start: Turn, end: Turn, said: dict[str, Any]) -> dict[str, Any]:
    ran_host = {"ran_host": end.host_runs > start.host_runs}
    if "status" in said:
        return ran_host | said
    reply = {"ok": end.status != "failed", "status": end.status, "replayed": False, **ran_host}
    reply["result"] = end.failure or (MATERIAL | STOPS)[end.result]
    for index, key in enumerate(("wrote", "spent")):
        # The documents don't say which call reports an effect that one sent and another read back.
        if not any(turn.checkpointed == index < turn.committed for turn in (start, end)):
            reply[key] = start.checkpointed <= index < end.checkpointed
    return reply | said
