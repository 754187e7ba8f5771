"""Work that one agent hands to another: accepted only on a current check, and usable only while its sources are.

Operation n is run by member n. It works on task n, or on another's task if it is a takeover.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from aftercrash import ANY, Action, Eventually, OneOf, Outcome, Rule
from aftercrash.model.loopx.continuity import LOOK, OK, REFUSED, Shown
from aftercrash.model.loopx.delegation import rules as R
from aftercrash.model.loopx.delegation.state import Operation, State, Task, show

Outcomes = list[Outcome[State]]

MOST_OPERATIONS = 4
UNFINISHED_STOPS = ("requested", "acknowledged", "unknown")
"""The phases of a stop that ask its caller to repeat it, or that can't tell what the worker did."""
PAGE = 10
"""A look reads one page of operations, and the App's is the shortest."""


def _answer(state: State, op: Operation, rule: Rule) -> Outcomes:
    """What `read` says, with which most commands end."""
    state = state.put(op)
    if op.status == "accepted" and state.task(op.task).amended:
        return [Outcome(state, REFUSED, R.CHANGED_OUTPUT)]
    uses = {n: state.usable(state.operation(n).uses) and not state.task(n).amended for n in op.adopted_into}
    reply = {
        "ok": True,
        "status": op.status,
        "use": _use(state, op),
        "adoptions": [_currency(current) for current in uses.values()],
    }
    return [Outcome(state, reply, rule)]


def _currency(usable: bool) -> str:
    return "current" if usable else "unavailable"


def _use(state: State, op: Operation) -> str | None:
    return _currency(state.usable(op.uses)) if op.uses else None


def _go(state: State, op: Operation, request: Action, step: str, rule: Rule = R.STEP) -> Outcomes:
    return [Outcome(state.put(op), None, rule, request.but(step))]


def _settled_or_not(op: Operation) -> list[Operation]:
    return [op, op._replace(writebacks=1), op._replace(writebacks=1, spends=1)]


def _brief(request: Action) -> tuple[Any, ...]:
    """What the requester sends. The other arguments of a start only script the member."""
    return request.get("task"), request.get("uses", ()), request.get("purpose")


def _gate(state: State, op: Operation) -> str | None:
    if op.status == "stopped":
        return "the coordinator's decision on stopped work"
    if state.task(op.task).owner != op.number:
        return "the task's owner"
    if op.status == "rejected":
        return "a repair or a new operation"
    return None if state.usable(op.uses) else "a source that is unavailable"


def _unfinished(state: State) -> list[Operation]:
    accepted = {op.task for op in state.operations if op.status == "accepted"}
    return [op for op in state.operations if op.task not in accepted]


def _stands_at(state: State) -> str | None:
    gates = [_gate(state, op) for op in _unfinished(state)]
    return gates[0] if gates and all(gates) else None


@dataclass(frozen=True)
class Delegations(Shown[State]):
    bounds = f"one requester and {MOST_OPERATIONS} operations; longer chains in the deep profile"
    leaves_out = ("nested requesters, revoked bindings, and the wake of a waiting conversation",)
    rules = R.RULES
    always = {
        "accepted work is finished and has spent once": lambda state: all(
            op.spends == 1 and state.task(op.task).done for op in state.operations if op.status == "accepted"
        )
    }
    eventually = {
        "delegated work is accepted": Eventually(
            lambda state: not _unfinished(state),
            assuming="its requester resumes it, its output is right, and its sources stay current",
            gate=_stands_at,
        )
    }

    def initial(self) -> State:
        return State()

    def actions(self, state: State) -> Iterator[Action]:
        number = len(state.operations) + 1
        if number > MOST_OPERATIONS + 1 or state.slow:
            yield Action(
                "start", op=number, uses=tuple(n for n in range(1, number) if not state.consumers(n))
            )
            return
        # A reworded task needs its owner to confirm its criterion again, which is left out.
        if state.instance or state.advice == "withdrawn":
            if state.advice == "current":
                yield from (Action("reword"), Action("recreate"))
            return
        if state.operations:
            yield LOOK
        if number == 1:
            start = Action("start", op=1)
            yield from (start, start.but(host="wrong"), start.but(adopts=False), start.but(launches=False))
            yield Action("interrupt", op=1)
            advise = Action("advise")
            yield from [Action("reword")] if state.advice else [advise, advise.but(instance=True)]
        elif state.operation(number - 1).status == "accepted":
            yield Action("start", op=number, uses=(number - 1,))
        elif number == 2 and state.operation(1).status != "active":
            yield from (Action("start", op=2, task=1), Action("start", op=2, uses=(1,)), Action("hand_over"))
        for op in state.operations:
            yield from self._around(state, op)

    def _around(self, state: State, op: Operation) -> Iterator[Action]:
        act, task = Action("", op=op.number), state.task(op.task)
        yield act.but("read")
        if op.number == 1:
            yield from (act.but(verb) for verb in ("rejoin", "revalidate", "stop"))
            yield from (op.request, op.request.but(purpose="another"))
        if op.status == "rejected" and task.answer == "wrong":
            yield act.but("repair")
        if op.status == "accepted" and op.number == 1:
            yield act.but("restore" if task.amended else "amend")
        if op.number > 1 and op.task == op.number:
            yield act.but("adopt", op=op.number - 1, into=op.number)

    def bind(self, state: State, action: Action) -> Action | None:
        if action.verb == "hire":
            return action
        number, known = action.get("op", 0), len(state.operations)
        if action.verb == "look" and not known:
            # The App lists operations only for a requester that has a binding, and the first start makes that.
            return None
        if action.verb in ("start", "interrupt"):
            named = (*action.get("uses", ()), action.get("task", 0))
            return action if number <= min(known + 1, len(state.tasks)) and max(named) < number else None
        if action.verb in ("amend", "restore") and number <= known:
            op = state.operation(number)
            fits = op.status == "accepted" and state.task(op.task).amended == (action.verb == "restore")
            return action if fits else None
        if action.verb in ("reword", "recreate"):
            return action if (state.advice if action.verb == "reword" else state.instance) else None
        return action if state.tasks and max(number, action.get("into", 0)) <= known else None

    def unsure(self, request: Action, reply: Any) -> bool:
        """`ok` is about the command and not the work. "unavailable" is also said of what could not be checked."""
        unchecked = "unavailable" in (reply.get("use"), *reply.get("adoptions", ()))
        return not reply.get("ok") or unchecked or reply.get("phase") in UNFINISHED_STOPS

    # No document says what a worker does when its store fails, so it may give up. A crash is no such excuse.

    def fails_closed(self, state: State, request: Action, reply: Any) -> bool:
        """A worker may end early, but the status that is then read must be the one that is stored."""
        if reply.get("status") not in ("active", "rejected") or request["op"] > len(state.operations):
            return False
        return bool(state.operation(request["op"]).status == reply["status"])

    def abandoned(self, state: State, step: Action) -> list[State]:
        op = state.operation(step["op"])
        ends = [op._replace(shaken="shaken")]
        if op.status == "active":
            ends.append(op._replace(status="rejected", shaken="gave up"))
        return [state.put(end) for end in ends]

    def crashed(self, state: State, actor: str | None) -> State:
        for op in state.operations:
            state = state.put(
                op._replace(shaken="", status="active" if op.shaken == "gave up" else op.status)
            )
        return super().crashed(state, actor)

    def step(self, state: State, request: Action) -> Outcomes:
        working = request.verb in ("rejoin", "revalidate", "run", "write", "save", "judge", "settle")
        if working and (op := state.operation(request["op"])).shaken and op.status in ("active", "rejected"):
            gives_up = Outcome(state.put(op._replace(status="rejected")), {}, R.GIVES_UP)
            return [*super().step(state, request), gives_up]
        return super().step(state, request)

    # The requester's commands.

    def _start(self, state: State, request: Action) -> Outcomes:
        number, uses = request["op"], request.get("uses", ())
        if number <= len(state.operations):
            op = state.operation(number)
            if _brief(op.request) != _brief(request):
                return [Outcome(state, REFUSED, R.CONFLICT)]
            if op.status == "active" and request.get("adopts", True) and not op.request.get("adopts", True):
                op = op._replace(request=op.request.but(adopts=True))
            return _answer(state, op, R.SAME)
        if rule := state.unusable(uses):
            return [Outcome(state, REFUSED, rule)]
        op = Operation(number, request.but("start"), request.get("task", number), uses)
        state = state._replace(operations=(*state.operations, op))
        if not request.get("launches", True):
            return _answer(state, op, R.START)
        return _go(state, op, request, "hang" if request.verb == "interrupt" else "run", R.START)

    def _interrupt(self, state: State, request: Action) -> Outcomes:
        """Start an operation whose host never ends, and stop it."""
        return self._start(state, request)

    def _read(self, state: State, request: Action) -> Outcomes:
        op = state.operation(request["op"])
        return _answer(state, op, R.READ if state.usable(op.uses) else R.HISTORY)

    def _rejoin(self, state: State, request: Action) -> Outcomes:
        op = state.operation(request["op"])
        if op.status == "stopped" or op.stopping:
            return [Outcome(state, REFUSED, R.STAYS_STOPPED)]
        if op.status == "active":
            rule = R.WRITTEN_BACK if op.writebacks else R.HOST_RAN if op.hosts else R.RESUME
            return _go(state, op, request.but(why=rule), "run", rule)
        return _answer(state, op, R.ONLY_REPAIR if op.status == "rejected" else R.SAME)

    def _revalidate(self, state: State, request: Action) -> Outcomes:
        op = state.operation(request["op"])
        task = state.task(op.task)
        if op.status != "rejected" or not op.failed:
            return [Outcome(state, REFUSED, R.NO_FAILURE)]
        if task.owner != op.number:
            # A Turn's progress is not fenced, but the operation must not be accepted.
            ends = (
                end._replace(status=status)
                for end in _settled_or_not(op)
                for status in ("rejected", "active")
            )
            return [Outcome(state.put(end), {}, R.REPLACED) for end in ends]
        if task.answer != "right":
            return _answer(state, op, R.STILL_WRONG)
        return _go(state, op, request, "settle", R.REPAIRED)

    def _stop(self, state: State, request: Action) -> Outcomes:
        op = state.operation(request["op"])
        if op.status != "active":
            # "unknown" says that whoever held the operation died before it acknowledged the stop.
            again = ("settled", "unknown") if state.sight == "crashed" else ("settled",)
            phase = OneOf("noop", *again) if op.status == "stopped" else "noop"
            return [Outcome(state, OK | {"phase": phase}, R.TOO_LATE)]
        if not op.stopping:
            return _go(state, op._replace(stopping=True), request, "stop")
        rule = R.STOP_HOST if op.hosts else R.STOP
        reply = OK | {"phase": "settled"} | ({"host lives": False} if request.get("hung") else {})
        return [Outcome(state.put(op._replace(status="stopped")), reply, rule)]

    def _adopt(self, state: State, request: Action) -> Outcomes:
        source, user = state.operation(request["op"]), state.operation(request["into"])
        if not (state.usable((user.number,)) and source.number in user.uses):
            return [Outcome(state, REFUSED, R.NOT_ADOPTED)]
        adopted = source._replace(adopted_into=tuple(dict.fromkeys((*source.adopted_into, user.number))))
        return _answer(state, adopted, R.ADOPT)

    # The worker's steps.

    def _hang(self, state: State, request: Action) -> Outcomes:
        return _go(state, state.operation(request["op"])._replace(hosts=1), request.but(hung=True), "stop")

    def _run(self, state: State, request: Action) -> Outcomes:
        op = state.operation(request["op"])
        if state.task(op.task).owner != op.number:
            return _answer(state, op._replace(status="rejected"), R.NOT_OWNER)
        if op.saved:
            return self._judge(state, request)
        return _go(state, op._replace(hosts=op.hosts + 1), request, "write")

    def _write(self, state: State, request: Action) -> Outcomes:
        op = state.operation(request["op"])
        return _go(state.edit(op.task, answer=op.request.get("host", "right")), op, request, "save")

    def _save(self, state: State, request: Action) -> Outcomes:
        return _go(state, state.operation(request["op"])._replace(saved=True), request, "judge")

    def _judge(self, state: State, request: Action) -> Outcomes:
        op = state.operation(request["op"])
        if state.task(op.task).answer != "right":
            return _answer(state, op._replace(status="rejected", failed=True), R.WRONG)
        if not op.request.get("adopts", True):
            # Its Turn may have settled, since that needs no adoption.
            ends = _settled_or_not(op._replace(status="rejected"))
            return [each for end in ends for each in _answer(state, end, R.UNADOPTED)]
        return self._settle(state, request)

    def _settle(self, state: State, request: Action) -> Outcomes:
        """The documents put the completion both before the Turn's settlement and after it."""
        op, outcomes = state.operation(request["op"]), []
        if not op.spends:
            outcomes += _go(state, op._replace(writebacks=1, spends=op.writebacks), request, "settle")
        if not state.task(op.task).done:
            outcomes += _go(state.edit(op.task, done=True), op, request, "settle")
        if op.status == "rejected":
            outcomes += _go(state, op._replace(status="active"), request, "settle")
        rule = (
            R.REPAIRED
            if op.failed
            else R.TAKEOVER
            if op.task != op.number
            else R.USES
            if op.uses
            else R.ACCEPT
        )
        rule = request.get("why", R.ADVICE if state.advice else rule)
        return outcomes or _answer(state, op._replace(status="accepted"), rule)

    # What people do meanwhile.

    def _hire(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state._replace(tasks=tuple(Task(n + 1) for n in range(request["members"]))), OK)]

    def _repair(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state.edit(request["op"], answer="right"), OK, R.ONLY_REPAIR)]

    def _amend(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state.edit(request["op"], amended=True), OK, R.HISTORY)]

    def _restore(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state.edit(request["op"], amended=False), OK, R.HISTORY)]

    def _slow_down(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state._replace(slow=True), OK)]

    def _hand_over(self, state: State, request: Action) -> Outcomes:
        if state.task(1).done or state.task(1).owner != 1:
            return [Outcome(state, {})]
        return [Outcome(state.edit(1, owner=2), OK)]

    def _advise(self, state: State, request: Action) -> Outcomes:
        state = state._replace(advice="current", instance=request.get("instance", False))
        return [Outcome(state, OK | {"advice": "current"}, R.ADVICE)]

    def _reword(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state._replace(advice="withdrawn"), OK | {"advice": "withdrawn"}, R.NEW_TASK)]

    def _recreate(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state._replace(advice="withdrawn"), OK | {"advice": "withdrawn"}, R.NEW_GOAL)]

    def _shown(self, state: State) -> tuple[dict[str, Any], Rule]:
        def item(op: Operation) -> dict[str, Any]:
            if op.status != "accepted":
                # Whether work that has not ended is offered for resumption depends on real time.
                return {"status": op.status, "resume": False if op.status == "stopped" else ANY}
            if state.task(op.task).amended:
                return {"status": "unavailable"}
            return {"status": op.status, "resume": False, "use": _use(state, op)}

        listed = [item(op) for op in state.operations]
        rule = R.SEE_ACCEPTED if all(each["status"] == "accepted" for each in listed) else R.SEE_HELD
        return dict.fromkeys(("cli", "mcp", "app"), listed), rule

    def view(self, state: State) -> Any:
        return show(state)

    def recover(self, state: State) -> Action | None:
        for op in state.operations:
            if op.status == "active" and (op.stopping or not _gate(state, op)):
                return Action("stop" if op.stopping else "rejoin", op=op.number)
        return self.last_look(state) if 0 < len(state.operations) <= PAGE and not state.slow else None
