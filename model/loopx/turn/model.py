"""LoopX's Turn on a real goal: ownership, then writeback, then settlement.

Leases and claims are the ownership model's. call.py holds the steps of one Turn, and this file holds what
rivals and the operator do around it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from aftercrash import Action, Eventually, Model, Outcome, in_steps
from aftercrash.api.sequence import Steps
from aftercrash.model.loopx.ownership import rules as ownership_rules
from aftercrash.model.loopx.ownership.model import Case, Ownership
from aftercrash.model.loopx.ownership.state import AGENTS, Todo, other_than
from aftercrash.model.loopx.settlement.state import STOPS
from aftercrash.model.loopx.turn import rules as R
from aftercrash.model.loopx.turn.call import NO_VALIDATOR, QUOTA, REPLANS, RETRY, Call, has_lane, leave
from aftercrash.model.loopx.turn.state import PLENTY, State, Turn, show

Outcomes = list[Outcome[State]]

MOST_TURNS = 3
CALLS = ("turn", "resume", "reuse_id")
LEASE_VERBS = ("acquire", "claim", "renew", "transfer", "release", "complete")
EDITS = ("reword", "reassign", "withdraw", "make_last")

SCRIPTS: tuple[dict[str, str], ...] = (
    *({"result": result} for result in ("progress", "completion", *REPLANS, *STOPS)),
    *({"result": result} for result in ("dies", "malformed", "foreign")),
    *({"result": result, "answer": "wrong"} for result in ("progress", "completion", "replan")),
    *({"result": "completion", "validator": validator} for validator in NO_VALIDATOR),
)
"""How the host and the validator behave in a goal's first Turn. Later Turns use the first two."""


def _gate(state: State, turn: Turn) -> str:
    """What an open Turn still waits for, if anything."""
    return "" if turn.gate == RETRY or (turn.gate == QUOTA and state.has_quota) else turn.gate


def _open(state: State) -> list[Turn]:
    return [turn for turn in state.turns if turn.status == "open"]


def _gates(state: State) -> str | None:
    gates = [_gate(state, turn) for turn in _open(state)]
    return gates[0] if all(gates) else None


@dataclass(frozen=True)
class Turns(Model[State]):
    ownership: Ownership

    bounds = f"two agents, one Todo each, {MOST_TURNS} Turns; one edit; quota of 0, 1 or {PLENTY} slots"
    leaves_out = (
        "the built-in hosts and their sessions, retry budgets and cadence",
        "successors, monitors and replan obligations",
        "the notes that a Turn leaves on its Todo",
    )
    rules = R.RULES
    interchangeable = AGENTS
    always = {
        "nothing commits without a passed check": lambda state: all(
            turn.check == "passed" for turn in state.turns if turn.writebacks or turn.finished
        ),
        "a spend follows its writeback": lambda state: all(
            t.spends <= t.writebacks <= 1 for t in state.turns
        ),
    }
    eventually = {
        "every Turn that began is settled or stopped": Eventually(
            lambda state: not _open(state),
            assuming="its caller resumes it, its output is right, and it keeps its Todo and its quota",
            gate=_gates,
        )
    }

    def initial(self) -> State:
        return State()

    def actions(self, state: State) -> Iterable[Action]:
        if len(state.turns) < MOST_TURNS and state.goal.todos:
            scripts = SCRIPTS[:2] if state.turns else SCRIPTS
            yield from (Action("turn", **script) for script in scripts)
            yield Action("turn", "b", result="progress")
        for turn in state.turns:
            if turn.status != "named":
                yield from self._around(state, turn)
        for todo in state.goal.todos[:1]:
            if not todo.finished:
                yield from self._rivals(state, todo)
        yield from (Action("quota", slots=slots) for slots in (0, 1, PLENTY) if slots != state.slots)

    def _around(self, state: State, turn: Turn) -> Iterator[Action]:
        resume = Action("resume", turn.agent, turn=turn.name)
        yield from (resume, resume.but("reuse_id"))
        if turn.status == "open" and turn.check:
            yield resume.but(validator="stricter")
            yield Action(
                "rework", turn.agent, answer="wrong" if state.artifact(turn.agent) == "right" else "right"
            )
        if not turn.advised and (turn.check == "failed" or turn.writebacks):
            yield resume.but("review", drift=turn.check != "failed")

    def _rivals(self, state: State, todo: Todo) -> Iterator[Action]:
        lease, alone = todo.live(state.goal.now), len(state.goal.todos) == 1
        owner = lease.owner if lease else todo.claim or "a"
        act, other = Action("", owner, todo=todo.name), other_than(owner)
        if state.soft:
            yield from (act.but("block" if todo.status == "open" else "reopen"), act.but("withdraw"))
            if todo.name not in state.reworded:
                yield act.but("reword")
            if alone:
                yield act.but("reassign", to=other)
        elif lease:
            yield from (act.but(verb, proof="held") for verb in ("release", "complete"))
            yield act.but("transfer", proof="held", to=other, with_claim=bool(todo.claim))
        else:
            yield act.but("acquire", todo.claim or "b", scopes=())
            if not todo.claim and not todo.lease:
                yield Action("soften")

    def bind(self, state: State, action: Action) -> Action | None:
        if action.verb == "turn":
            # Each agent has its own numbers, or two calls that begin at once would share a name.
            return action.but(turn=f"turn {len(state.turns) + 1 + 10 * AGENTS.index(action.actor)}")
        if "turn" in action.args:
            turn = state.turn(action["turn"])
            if not turn or turn.status == "named" or turn.agent != action.actor:
                return None
            return self._same_call(state, turn, action) if action.verb == "reuse_id" else action
        if action.verb in EDITS:
            return action if state.soft and state.goal.todo(action["todo"]) else None
        return self.ownership.bind(state.goal, action) if "todo" in action.args else action

    def _same_call(self, state: State, turn: Turn, action: Action) -> Action | None:
        """The id serves to replay a Turn whose work stands, or to retry a failed check at once."""
        over = turn.status == "stopped" or (
            turn.status == "committed" and state.artifact(turn.agent) == "right"
        )
        again = turn.check == "failed" and turn.decided_on == state.outlook
        return action.but(result=turn.result) if over or again else None

    def step(self, state: State, request: Action) -> Outcomes:
        if request.verb in EDITS:
            return self._edit(state, request)
        if "todo" in request.args:
            return self._own(state, request)
        if request.verb in ("quota", "rework", "review", "soften"):
            return self._operate(state, request)
        if request.verb not in (*CALLS, "leave"):
            raise LookupError(request.verb)
        life = state.life(request.actor)
        if "life" not in request.args:
            request = request.but(life=life)
        elif request["life"] != life:
            return []
        if request.verb == "leave":
            return [leave(state, request)]
        return in_steps(self._call, state, request)

    def _call(self, request: Action) -> Steps:
        return Call(self.ownership, request).steps()

    def _own(self, state: State, request: Action) -> Outcomes:
        if state.soft and request.verb in LEASE_VERBS:
            return [Outcome(state, {"ok": False}, R.SETTING)]
        outcomes = []
        for goal, reply, rule, then in self.ownership.step(state.goal, request):
            last = {request["todo"]} if request.verb == "complete" and goal != state.goal else set()
            outcomes.append(Outcome(state._replace(goal=goal, last=state.last | last), reply, rule, then))
        return outcomes

    def _edit(self, state: State, request: Action) -> Outcomes:
        """Under `soft_claim`, the claimant changes its Todo with no proof."""
        todo, verb = state.goal.todo(request["todo"]), request.verb
        assert todo
        case = Case(self.ownership.holds, state.goal, todo, request)
        if todo.finished:
            return [Outcome(state, {}, ownership_rules.MOOT)]
        if case.outsider(request.actor):
            return [Outcome(state, {"ok": False}, ownership_rules.CLAIMED)]
        changes = {"reassign": {"claim": request.get("to")}, "withdraw": {"status": "superseded"}}
        [edited] = case.commit(R.SETTING, **changes.get(verb, {}))
        reworded = state.reworded | {todo.name} if verb == "reword" else state.reworded
        last = state.last | {todo.name} if verb == "make_last" else state.last
        return [
            Outcome(state._replace(goal=edited.state, reworded=reworded, last=last), {"ok": True}, R.SETTING)
        ]

    def _operate(self, state: State, request: Action) -> Outcomes:
        if request.verb == "quota":
            state = state._replace(slots=request["slots"])
        elif request.verb == "rework":
            state = state.with_artifact(request.actor, request["answer"])
        elif turn := state.turn(request.get("turn")):
            state = state.put(turn._replace(advised=True))
        elif not state.soft and any(todo.claim or todo.live(state.goal.now) for todo in state.goal.todos):
            return [Outcome(state, {"ok": False}, R.SETTING)]
        else:
            state = state._replace(soft=True)
        return [Outcome(state, {"ok": True}, R.SETTING)]

    def view(self, state: State) -> Any:
        return show(state)

    def deadlines(self, state: State) -> Mapping[str, int]:
        return self.ownership.deadlines(state.goal)

    def elapse(self, state: State, seconds: int) -> State:
        return state._replace(goal=self.ownership.elapse(state.goal, seconds))

    def crashed(self, state: State, actor: str | None) -> State:
        lanes = frozenset(agent for agent in state.lanes if actor not in (None, agent))
        return state._replace(lanes=lanes, deaths=(*state.deaths, actor))

    def abandoned(self, state: State, step: Action) -> Iterable[State]:
        alive = step.get("life") == state.life(step.actor)
        return [state.without_lane(step.actor) if alive and has_lane(step) else state]

    def fails_closed(self, state: State, request: Action, reply: Any) -> bool:
        # The RFC: where a necessary input can't be read, a Turn fails closed. It is refused before any
        # dispatch, or it stops as failed, which claims nothing about the effects that it has made.
        turn = state.turn(request.get("turn"))
        unborn = not turn or turn.status == "named"
        return bool(reply.get("status") == "failed" or (reply.get("error") == "not_admitted" and unborn))

    def retry(self, state: State, request: Action) -> Action | None:
        """A caller recovers a Turn by its key. Retries of the other verbs are `loopx.ownership`'s to try."""
        return request.but("resume") if request.verb in CALLS else None

    def recover(self, state: State) -> Action | None:
        ready = (turn for turn in _open(state) if not _gate(state, turn))
        return next((Action("resume", turn.agent, turn=turn.name) for turn in ready), None)
