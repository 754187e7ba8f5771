"""When the next piece of work may start: behind a user's gate, after another Todo, or at a set time.

A Turn is one step here. What can happen inside it is the Turn model's subject.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from aftercrash import ANY, Action, Eventually, Outcome, Rule
from aftercrash.model.loopx.continuity import LOOK, OK, REFUSED, Shown, shown, surfaces

_TODOS = "LoopX: docs/project-agent-todo-contract.md"
_SCOPES = "LoopX: docs/reference/protocols/decision-scope-v0.md"
_LINKED = "LoopX: docs/reference/canonical-todo-completion-update.md"
_DATES = "LoopX: docs/reference/protocols/typed-date-resume-trigger-v0.md"

ADD = Rule("a Todo or a gate is added once", _TODOS)
APPROVE = Rule("an approval lifts the requirement that it covers", _LINKED, claim="recovery progress")
PARTLY = Rule("an approval leaves other requirements standing", _LINKED)
UNBLOCK = Rule("a later approval resumes a rejected Todo", _LINKED, claim="recovery progress")
REJECT = Rule("a rejection or cancellation blocks its Todo", _LINKED)
LATE = Rule("a decision leaves a deferred Todo as it is", _LINKED)
SAME = Rule("a repeated decision or completion changes nothing", _LINKED)
CHANGED = Rule("a decision or completion is not replaced by another", _LINKED)
DROP = Rule("superseding a gate approves nothing", _SCOPES)
FINISH = Rule("finishing a Todo reopens no other", _TODOS)
HAND_ON = Rule("a completion and its successors commit together, once", _TODOS)
WAKE = Rule("a deferred Todo is offered once its prerequisite is done", _TODOS, claim="recovery progress")
WAKE_ON_TIME = Rule("a deferred Todo is offered from its instant on", _DATES, claim="recovery progress")
SLEEP = Rule("no Todo is offered before its condition holds", _TODOS)
RUN = Rule("a Todo that is free to run gets one Turn", _TODOS, claim="recovery progress")
GATED = Rule("no Turn passes an open gate", _SCOPES)
REPAIR = Rule("a Turn that repairs a requirement finishes no Todo that an open gate covers", _SCOPES)
UNAPPROVED = Rule("no Turn runs a Todo whose gate ended without approval", _SCOPES)
NOT_YET = Rule("no Turn runs a Todo that waits or is deferred", _TODOS)
ONCE = Rule("finished work gets no second Turn", _TODOS)
DISPLAY = Rule("losing the Markdown display loses nothing", _TODOS)
FORCE = Rule("an agent may reopen a rejected Todo, which approves nothing", _SCOPES, left_open=True)
LOOKS = {
    GATED: shown("the open gate"),
    UNAPPROVED: shown("that work without approval can't run"),
    NOT_YET: shown("what waits, and what can be resumed"),
    RUN: shown("the work that can run"),
    ONCE: shown("that the work is finished"),
}

RULES = (*(rule for rule in list(globals().values()) if isinstance(rule, Rule)), *LOOKS.values())

FIRST, NEXT, MOST_GATES = "first", "next", 2


class Todo(NamedTuple):
    name: str
    status: str = "open"
    needs: tuple[str, ...] = ()
    """The decision scopes that it still requires."""
    after: str | int | None = None
    """The Todo or the time that it waits for."""
    refused: frozenset[str] = frozenset()
    by_turn: bool = False
    completion: Action | None = None


class Gate(NamedTuple):
    name: str
    scope: str | None = None
    """None for a gate that holds up all of the agent's work."""
    status: str = "open"
    """open, approve, reject, cancel or dropped."""


class State(NamedTuple):
    todos: tuple[Todo, ...] = ()
    gates: tuple[Gate, ...] = ()
    now: int = 0
    calls: int = 0
    """Turns that were admitted."""
    unpaid: int = 0
    """Those of them that spent nothing."""
    display: bool = True
    sight: str = ""

    def todo(self, name: Any) -> Todo | None:
        return next((todo for todo in self.todos if todo.name == name), None)

    def put(self, new: Todo) -> State:
        return self._replace(todos=tuple(new if old.name == new.name else old for old in self.todos))

    def waits(self, todo: Todo) -> bool:
        if isinstance(todo.after, int):
            return self.now < todo.after
        prerequisite = self.todo(todo.after)
        return prerequisite is not None and prerequisite.status != "done"

    @property
    def asked(self) -> list[Gate]:
        return [gate for gate in self.gates if gate.status == "open"]

    @property
    def runnable(self) -> Todo | None:
        if any(gate.scope is None for gate in self.asked):
            return None
        return next((t for t in self.todos if t.status == "open" and not t.needs and not self.waits(t)), None)

    @property
    def ready(self) -> Todo | None:
        return next((todo for todo in self.todos if todo.status == "deferred" and not self.waits(todo)), None)

    @property
    def admission(self) -> Rule:
        """Why a Turn would run now, or why not."""
        left = [todo for todo in self.todos if todo.status != "done"]
        if self.runnable or not left:
            return RUN if left else ONCE
        return GATED if self.asked else UNAPPROVED if left[0].needs else NOT_YET

    @property
    def stranded(self) -> bool:
        """A Todo has a requirement that no gate asks about, and no refusal that it is blocked by."""
        asked = {gate.scope for gate in self.asked}
        return any(
            set(todo.needs) - asked - (todo.refused if todo.status == "blocked" else set())
            for todo in self.todos
            if todo.status in ("open", "blocked")
        )


Outcomes = list[Outcome[State]]


def _stands_at(state: State) -> str | None:
    return {GATED: "the user's decision", UNAPPROVED: "a new approval"}.get(state.admission)


@dataclass(frozen=True)
class Successors(Shown[State]):
    bounds = f"one agent, a Todo and its successor, {MOST_GATES} gates"
    leaves_out = (
        "faults inside a Turn, hard leases, and Turns that repair a requirement while no gate is open",
        "standing approvals, global gates, and waits on a pull request or a capability",
    )
    rules = RULES
    always = {
        "a Turn finishes only approved work": lambda state: (
            not any(t.by_turn and t.needs for t in state.todos)
        )
    }
    sometimes = {
        "a successor runs after its gate is approved": lambda step: (
            step.rule is RUN and step.before.gates != () and not step.before.asked
        ),
        "a successor is woken at its time": lambda step: step.rule is WAKE_ON_TIME,
        "a Turn's completion readies a deferred successor": lambda step: (
            step.rule is RUN and step.after.ready is not None
        ),
    }
    eventually = {
        "the successor runs once": Eventually(
            lambda state: state.admission is ONCE,
            assuming="time passes, the agent polls, reopens what it is offered and works, and gates are approved",
            gate=_stands_at,
        )
    }

    def initial(self) -> State:
        return State()

    def actions(self, state: State) -> Iterator[Action]:
        yield from (Action("work"), Action("wake"), LOOK)
        for gate in state.gates:
            decide = Action("decide", "user", gate=gate.name)
            if gate.status == "open":
                outcomes = ("approve", "reject", "cancel") if gate.scope else ("approve",)
                yield from (decide.but(outcome=outcome) for outcome in outcomes)
                if gate.scope:
                    yield Action("drop", gate=gate.name)
            elif gate.status != "dropped":
                yield from (decide.but(outcome=outcome) for outcome in ("approve", "reject"))
        first, successor = state.todo(FIRST), state.todo(NEXT)
        if first and not first.by_turn:
            finish = Action("finish", todo=FIRST)
            yield finish
            if not successor or first.completion:
                yield from (finish.but(successor=NEXT), finish.but(successor=NEXT, gate="gate 1"))
        if successor and successor.needs and not state.asked:
            if len(state.gates) < MOST_GATES:
                yield Action("ask", gate=f"gate {len(state.gates) + 1}", scope=successor.needs[0], todo=NEXT)
            if successor.status == "blocked":
                yield Action("force", todo=NEXT)
        if state.display:
            yield Action("lose_display")

    def bind(self, state: State, action: Action) -> Action | None:
        if not state.display and action.verb in ("work", "wake", "look"):
            # That file holds the goal's own words too, and no document promises a Turn without them.
            return None
        if action.verb == "work":
            # A requirement with no gate earns a Turn to repair the record. Only another gate bounds that Turn.
            unbounded = state.stranded and state.admission is not GATED
            return None if unbounded else action.but(turn=f"turn {state.calls + 1}")
        if action.verb in ("decide", "drop"):
            gate = next((each for each in state.gates if each.name == action["gate"]), None)
            # A gate that names no Todo is closed by the agent that it holds up.
            return gate and (action if gate.scope or action.verb == "drop" else action.but(by="a"))
        named = action.get("after") if action.verb == "plan" else action.get("todo")
        return None if isinstance(named, str) and not state.todo(named) else action

    def _plan(self, state: State, request: Action) -> Outcomes:
        todo = Todo(request["todo"], **{name: v for name, v in request.args.items() if name != "todo"})
        return [Outcome(state._replace(todos=(*state.todos, todo)), OK, ADD)]

    def _ask(self, state: State, request: Action) -> Outcomes:
        if all(gate.name != request["gate"] for gate in state.gates):
            state = state._replace(gates=(*state.gates, Gate(request["gate"], request["scope"])))
        return [Outcome(state, OK, ADD)]

    def _drop(self, state: State, request: Action) -> Outcomes:
        return self._decide(state, request.but(outcome="dropped"))

    def _decide(self, state: State, request: Action) -> Outcomes:
        [gate], outcome = (each for each in state.gates if each.name == request["gate"]), request["outcome"]
        if gate.status != "open":
            same = gate.status == outcome
            return [Outcome(state, OK, SAME) if same else Outcome(state, REFUSED, CHANGED)]
        decided = gate._replace(status=outcome)
        state = state._replace(gates=tuple(decided if each == gate else each for each in state.gates))
        todo = state.todo(NEXT)
        if outcome == "dropped" or not gate.scope or not todo:
            return [Outcome(state, OK, DROP if outcome == "dropped" else APPROVE)]
        if todo.status == "deferred":
            return [Outcome(state, OK, LATE)]
        if outcome != "approve":
            return [
                Outcome(
                    state.put(todo._replace(status="blocked", refused=todo.refused | {gate.scope})),
                    OK,
                    REJECT,
                )
            ]
        needs = tuple(scope for scope in todo.needs if scope != gate.scope)
        rule = PARTLY if needs or state.asked else UNBLOCK if todo.status == "blocked" else APPROVE
        status = todo.status if rule is PARTLY else "open"
        todo = todo._replace(status=status, needs=needs, refused=todo.refused - {gate.scope})
        return [Outcome(state.put(todo), OK, rule)]

    def _finish(self, state: State, request: Action) -> Outcomes:
        todo = state.todo(request["todo"])
        assert todo
        if todo.status == "done":
            # Another completion may be refused or ignored.
            return [Outcome(state, OK, SAME) if todo.completion == request else Outcome(state, {}, CHANGED)]
        state = state.put(todo._replace(status="done", completion=request))
        if not request.get("successor"):
            return [Outcome(state, OK, FINISH)]
        gates = (Gate(request["gate"]),) if request.get("gate") else ()
        state = state._replace(todos=(*state.todos, Todo(request["successor"])), gates=state.gates + gates)
        return [Outcome(state, OK, HAND_ON)]

    def _wake(self, state: State, request: Action) -> Outcomes:
        quiet = Outcome(state, {"ok": True, "woke": None}, SLEEP)
        if not (todo := state.ready):
            return [quiet]
        rule = WAKE_ON_TIME if isinstance(todo.after, int) else WAKE
        woken = Outcome(state.put(todo._replace(status="open", after=None)), OK | {"woke": todo.name}, rule)
        # A missing decision may be put before the resumption.
        return [quiet, woken] if todo.needs else [woken]

    def _force(self, state: State, request: Action) -> Outcomes:
        todo = state.todo(request["todo"])
        assert todo
        return [Outcome(state.put(todo._replace(status="open")), OK, FORCE), Outcome(state, REFUSED, FORCE)]

    def _work(self, state: State, request: Action) -> Outcomes:
        if state.stranded and state.admission is GATED:
            ran = state._replace(calls=state.calls + 1)
            return [Outcome(each, {}, REPAIR) for each in (state, ran, ran._replace(unpaid=ran.unpaid + 1))]
        if not (todo := state.runnable):
            return [Outcome(state, REFUSED, state.admission)]
        state = state.put(todo._replace(status="done", by_turn=True))._replace(calls=state.calls + 1)
        return [Outcome(state, {"ok": True, "status": "committed"}, RUN)]

    def _lose_display(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state._replace(display=False), OK, DISPLAY)]

    def _rebuild_display(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state._replace(display=True), OK, DISPLAY)]

    def _shown(self, state: State) -> tuple[dict[str, Any], Rule]:
        run, ready = state.runnable, state.ready
        statuses = [(todo.name, todo.status) for todo in state.todos]
        statuses += [(gate.name, gate.status) for gate in state.asked]
        resume = ANY if ready and ready.needs else ready and ready.name
        reply = surfaces(statuses, run and run.name, resume, [gate.name for gate in state.asked])
        if state.stranded and not state.asked:
            # Nothing else would tell anyone that this Todo can never run.
            reply["cli"]["repair"] = reply["mcp"]["repair"] = True
        reply["app"]["resumable"] = [ready.name] if ready else []
        # The App's lane of executable work is not filtered by gates, which it shows beside it.
        if not any(todo.needs for todo in state.todos) and not state.asked:
            reply["app"]["executable"] = [run.name] if run else []
        return reply, LOOKS[state.admission]

    def unsure(self, request: Action, reply: Any) -> bool:
        """`should-run` fails closed when its store does. It then says `blocked_health`, and nothing of the goal."""
        return "blocked" in reply or super().unsure(request, reply)

    def view(self, state: State) -> Any:
        return {
            "todos": {
                todo.name: {
                    "status": todo.status,
                    "waits": todo.after is not None,
                    "needs": sorted(todo.needs),
                    "refused": sorted(todo.refused),
                    "by a Turn": todo.by_turn,
                }
                for todo in state.todos
            },
            "gates": {gate.name: gate.status for gate in state.gates},
            "copies": 0,
            "log agrees": True,
            "host runs": state.calls,
            "spends": state.calls - state.unpaid,
        }

    def deadlines(self, state: State) -> Mapping[str, int]:
        timed = ((todo.name, todo.after) for todo in state.todos if state.waits(todo))
        return {f"the wait of {name}": at - state.now for name, at in timed if isinstance(at, int)}

    def elapse(self, state: State, seconds: int) -> State:
        return state._replace(now=state.now + seconds)

    def recover(self, state: State) -> Action | None:
        if not state.display:
            return Action("rebuild_display")
        if todo := state.runnable:
            return Action("finish", todo=FIRST) if todo.name == FIRST else Action("work")
        if state.ready and not state.ready.needs:
            return Action("wake")
        if waits := self.deadlines(state):
            return Action("clock", seconds=min(waits.values()))
        return self.last_look(state)
