"""Who may work on a Todo: claims, leases and receipts under LoopX's `hard_lease` mode.

`Case` has one method for each verb. It gathers the rules that stand in the request's way, and commits if
there are none. rules.py words those rules, and actions.py says which requests are tried.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from aftercrash import ANY, Action, Eventually, Model, Outcome, Rule, Transition
from aftercrash.model.loopx.ownership import actions as ownership_actions
from aftercrash.model.loopx.ownership import rules as R
from aftercrash.model.loopx.ownership.decision import APPLIED, Decision, Outcomes, identity, overlap, refusal
from aftercrash.model.loopx.ownership.state import (
    A_DATE,
    AGENTS,
    Lease,
    Receipt,
    State,
    Todo,
    show,
    show_lease,
)

CLAIM_TTL = 2700


class Case(Decision):
    """One request, put to one Todo."""

    # Verbs.

    def acquire(self) -> Outcomes:
        return self.grant(self.args["scopes"], self.args["ttl"], self.unfit(self.who), self.todo.claim)

    def claim(self) -> Outcomes:
        against = [*self.outsider(self.who), R.NOT_AGENTS] if self.todo.reminds else self.unfit(self.who)
        if "key" in self.args:
            return self.grant(self.todo.requires, CLAIM_TTL, against, self.who)
        against = [rule for rule in against if rule not in (R.WAITING, R.SUPERSEDED)]
        if not self.live or self.live.owner != self.who:
            against += self.ended() or [R.NO_LEASE]
        return self.refuse(against) or self.commit(R.CLAIM, claim=self.who)

    def renew(self) -> Outcomes:
        against = self.unfit(self.who) + self.unproven()
        if against or not self.live:
            return self.refuse(against)
        return self.commit(R.RENEW, lease=self.extended(self.live))

    def transfer(self) -> Outcomes:
        receiver, with_claim = self.args["to"], self.args["with_claim"]
        against = self.unfit(receiver, despite_claim=with_claim) + self.unproven()
        if with_claim and self.todo.claim != self.who:
            against.append(R.NOT_CLAIMANT)
        if self.args["new_key"] == self.args["key"]:
            against.append(R.USED_KEY)
        if against or not self.live:
            return self.refuse(against)
        lease = self.extended(self.live, owner=receiver, key=self.args["new_key"], epoch=self.live.epoch + 1)
        if with_claim:
            return self.commit(R.HAND_OVER, lease=lease, claim=receiver)
        return self.commit(R.TRANSFER, lease=lease)

    def release(self) -> Outcomes:
        rule = R.RELEASE if self.live else R.CLEAN_UP
        return self.refuse(self.mismatch()) or self.commit(rule, lease=self.retired())

    def update(self) -> Outcomes:
        note = (self.who, self.args["note"])
        if "key" in self.args or not self.holds(R.NOTE):
            return self.edit(R.EDIT, note=note)
        against = self.outsider(self.who) + self.held_by_another() + self.finished()
        if against:
            return self.refuse(against)
        if self.todo.lease and self.todo.lease.owner != self.who:
            return self.decline(R.OTHERS_HISTORY) + self.commit(R.OTHERS_HISTORY, note=note)
        return self.commit(R.NOTE, note=note)

    def wait(self) -> Outcomes:
        return self.edit(R.EDIT, after=A_DATE)

    def defer(self) -> Outcomes:
        return self.edit(R.DEFER, status="deferred", after=A_DATE, lease=self.retired())

    def block(self) -> Outcomes:
        against = self.outsider(self.who) + self.held_by_another() + self.finished()
        if self.todo.status != "open" and not against:
            return self.moot()
        rule = R.RETIRE if self.live else R.BLOCK
        if not self.holds(rule) or not self.holds(R.BLOCK):
            return self.decline(rule)
        return self.refuse(against) or self.commit(rule, status="blocked", after=None, lease=self.retired())

    def reopen(self) -> Outcomes:
        if self.todo.status == "open":
            return self.moot()
        against = self.outsider(self.who) + self.finished()
        rule = R.UNBLOCK if self.todo.status == "blocked" else R.RESUME
        return self.refuse(against) or self.commit(rule, status="open", after=None)

    def complete(self) -> Outcomes:
        if self.todo.reminds and "key" not in self.args and self.holds(R.DISMISS) and not self.live:
            return self.finish(R.DISMISS, [], "done")
        return self.finish(R.FINISH, self.unproven() + self.waiting(), "done")

    def supersede(self) -> Outcomes:
        if self.todo.status == "deferred" and "key" not in self.args:
            return self.finish(R.RESUME, [], "superseded")
        return self.finish(R.FINISH, self.unproven(), "superseded")

    def inspect(self) -> Outcomes:
        against = self.waiting() if self.live else self.ended()
        reply = {"ok": True, "active": bool(self.live) and not against, "lease": show_lease(self.todo.lease)}
        rule = R.INSPECT if not against or not self.todo.lease else against[0] if self.live else R.INACTIVE
        return [Outcome(self.state, reply, self.timed(rule))]

    # What several verbs share.

    def grant(self, scopes: tuple[str, ...], ttl: int, against: list[Rule], claim: str | None) -> Outcomes:
        """Begin a new execution."""
        old, key = self.todo.lease, self.args["key"]
        if self.args["version"] not in (None, self.todo.version):
            against.append(R.WRONG_VERSION)
        same = self.live and (self.live.owner, self.live.key) == (self.who, key)
        if same and not against:
            either = self.commit(R.SAME_EXECUTION, claim=claim) + self.decline(R.SAME_EXECUTION)
            return either if old and old.scopes == scopes else either[::-1]
        if self.live and not same:
            against += self.held_by_another() or [R.ONE_EXECUTION]
        elif old and old.key == key:
            against.append(R.USED_KEY)
        rule = R.WAIT_OVER if self.todo.after else R.FOLLOW if old and old.released else R.TAKE_OVER
        rule = rule if old or self.todo.after else R.ACQUIRE
        for other in self.state.todos:
            if other is not self.todo and other.lease and other.lease.scopes and scopes:
                clash, live = overlap(scopes, other.lease.scopes), other.live(self.state.now)
                if clash and live:
                    against.append(clash)
                elif live:
                    rule = R.DISJOINT
                elif clash:
                    rule = R.SCOPE_FREED if other.lease.released else R.SCOPE_LAPSED
        if certain := [rule for rule in against if rule is not R.ALIAS]:
            return self.refuse(certain)
        epoch = old.epoch if old else 0
        lease = Lease(self.who, key, self.todo.version + 1, epoch + 1, self.state.now + ttl, scopes)
        [granted] = self.commit(R.ALIAS if against else rule, lease=lease, claim=claim)
        if self.todo.direct:  # Without the goal's lock, a rival can act between the commit and its readback.
            granted = granted._replace(then=self.request.but("confirm", epoch=epoch + 1))
        return [granted, *self.refuse(against)]

    def confirm(self, epoch: int | None = None, result: Any = APPLIED) -> Outcomes:
        """An acquisition succeeds only while its execution is the current one."""
        if not self.live or self.live.epoch != (epoch or self.args["epoch"]):
            return [Outcome(self.state, refusal(R.RECEIPT, *self.unfit(self.who)), R.RECEIPT)]
        first = next(r.lease for r in self.todo.log if r.lease and r.lease.epoch == self.live.epoch)
        reply = {"ok": True, "result": result, "lease": show_lease(self.live)}
        rule = R.REPLAY if first == self.live else R.CURRENT
        return self.refuse(self.waiting()) or [Outcome(self.state, reply, rule)]

    def edit(self, rule: Rule, **changes: Any) -> Outcomes:
        against = self.outsider(self.who) + self.unproven() + self.finished()
        if not self.holds(rule):
            return self.decline(rule)
        if self.todo.claim is None and not against:
            return self.decline(R.UNCLAIMED_EDIT) + self.commit(R.UNCLAIMED_EDIT, **changes)
        return self.refuse(against) or self.commit(rule, **changes)

    def finish(self, rule: Rule, against: list[Rule], status: str) -> Outcomes:
        if self.todo.finished:
            return self.decline(R.MOOT) + self.commit(R.MOOT)
        evidence = self.args.get("evidence")
        refused = self.refuse(self.outsider(self.who) + against)
        return refused or self.commit(rule, status=status, evidence=evidence, lease=self.retired())

    def retry(self, receipt: Receipt) -> Outcomes:
        """Answer a request whose identity is already in the log."""
        first = dict(receipt.args)
        # Twins that race below the goal's lock may both be told that they committed.
        result = ANY if self.todo.direct else "replayed"
        if receipt.actor != self.who or first != self.args:
            prose = {"evidence": None, "reason": None}
            if receipt.actor == self.who and first | prose == self.args | prose:
                ignored = Outcome(self.state, {"ok": True, "result": result}, R.OTHER_WORDS)
                return [ignored, *self.decline(R.OTHER_WORDS)]
            return self.refuse([R.CHANGED])
        if receipt.verb in ("acquire", "claim") and "key" in first and receipt.lease:
            return self.confirm(receipt.lease.epoch, result)
        if receipt.verb in ("renew", "transfer") and self.state.awaited(self.todo):
            return self.refuse([R.WAITING])
        rule = R.TOO_LATE if self.ended() == [R.EXPIRED] else R.REPLAY
        rule = rule if receipt.lease == self.todo.lease else R.HISTORY
        return [Outcome(self.state, self.success(result, receipt.lease), rule)]

    # Conditions. Each returns the rules that the request breaks.

    def finished(self) -> list[Rule]:
        return [R.FINISHED] if self.todo.finished else []

    def outsider(self, agent: str, despite_claim: bool = False) -> list[Rule]:
        todo, against = self.todo, []
        if agent not in AGENTS:
            against.append(R.STRANGER)
        if agent == todo.excludes:
            against.append(R.EXCLUDED)
        if todo.claim not in (None, agent) and not despite_claim:
            against.append(R.CLAIMED)
        if todo.reminds not in (None, agent) and self.request.verb == "complete":
            against.append(R.NOT_BOUND)
        return against

    def unfit(self, agent: str, despite_claim: bool = False) -> list[Rule]:
        """Why an agent can't execute this Todo."""
        against = self.outsider(agent, despite_claim) + self.waiting()
        if self.todo.status != "open":
            against.append({"blocked": R.BLOCKED, "deferred": R.DEFERRED}.get(self.todo.status, R.CLOSED))
        if self.todo.reminds and self.holds(R.NOT_WORK):
            against.append(R.NOT_WORK)
        return against

    def waiting(self) -> list[Rule]:
        awaited = self.todo.after and self.todo.status == "open" and self.state.awaited(self.todo)
        return [R.SUPERSEDED if awaited == "superseded" else R.WAITING] if awaited else []

    def held_by_another(self) -> list[Rule]:
        return [R.HELD] if self.live and self.live.owner != self.who else []

    def ended(self) -> list[Rule]:
        lease = self.todo.lease
        return [] if self.live else [R.NO_LEASE if not lease else R.RELEASED if lease.released else R.EXPIRED]

    def unproven(self) -> list[Rule]:
        if "key" not in self.args:
            return self.ended() or [R.NO_PROOF]
        return self.ended() + self.mismatch()

    def mismatch(self) -> list[Rule]:
        lease = self.todo.lease
        against = [] if self.args["version"] == self.todo.version else [R.WRONG_VERSION]
        if lease and lease.owner != self.who:
            against.append(R.FOREIGN)
        if lease and lease.key != self.args["key"]:
            against.append(R.WRONG_KEY)
        return against if len(against) < 2 else [R.REPLACED]


def _scopes_are_exclusive(state: State) -> bool:
    held = [lease.scopes for todo in state.todos if (lease := todo.live(state.now))]
    return all(overlap(held[i], held[j]) in (None, R.ALIAS) for i in range(len(held)) for j in range(i))


def _holders_are_eligible(state: State) -> bool:
    return all(
        todo.status == "open" and todo.claim in (None, lease.owner) and todo.excludes != lease.owner
        for todo in state.todos
        if (lease := todo.live(state.now))
    )


def _gate(state: State, todo: Todo) -> str | None:
    if todo.reminds:
        return "the user"
    if todo.status != "open":
        return "its owner's decision to reopen it"
    return "what it waits for" if state.awaited(todo) else None


def _gates(state: State) -> str | None:
    gates = [_gate(state, todo) for todo in state.begun()]
    return gates[0] if gates and all(gates) else None


def _follows(rule: Rule, relation: Callable[[Lease, Lease], bool]) -> Callable[[Transition[State]], bool]:
    def seen(step: Transition[State]) -> bool:
        if step.rule is not rule:
            return False
        pairs = ((old.lease, new.lease) for old, new in zip(step.before.todos, step.after.todos, strict=True))
        return any(old and new and old != new and relation(old, new) for old, new in pairs)

    return seen


def _retry_after(loss: str) -> Callable[[Transition[State]], bool]:
    def seen(step: Transition[State]) -> bool:
        todo = step.rule in (R.RECEIPT, R.HISTORY, R.TOO_LATE) and step.before.todo(step.action["todo"])
        if not todo or not todo.lease:
            return False
        expired = not todo.lease.released and not todo.live(step.before.now)
        return loss == ("expiry" if expired else todo.log[-1].verb)

    return seen


@dataclass(frozen=True)
class Ownership(Model[State]):
    release: tuple[int, ...] = (2, 1, 1)

    bounds = "two agents and a stranger; the Todos that each start adds; any earlier request retried"
    leaves_out = (
        "soft_claim mode, delegated authority, successors and archiving",
        "repositories and worktrees in write scopes",
        "the Markdown view of the Todos, and logs that are long enough for a second checkpoint",
    )
    rules = R.RULES
    interchangeable = AGENTS
    always = {
        "no two live leases overlap": _scopes_are_exclusive,
        "a live lease's holder is eligible for its Todo": _holders_are_eligible,
    }
    sometimes = {
        f"a request is retried after {loss}": _retry_after(loss) for loss in ("expiry", "release", "transfer")
    } | {
        "another agent takes over an expired lease": _follows(
            R.TAKE_OVER, lambda old, new: old.owner != new.owner
        ),
        "a renewed lease is taken over": _follows(R.TAKE_OVER, lambda old, new: old.version > old.epoch),
        "a renewed lease is transferred": _follows(R.TRANSFER, lambda old, new: old.version > old.epoch),
        "a transferred lease is renewed": _follows(R.RENEW, lambda old, new: old.epoch > 1),
        "a retry changes its request": lambda step: step.rule is R.CHANGED,
    }
    eventually = {
        "every Todo that was begun is finished": Eventually(
            lambda state: not state.begun(),
            assuming="an eligible agent keeps working",
            gate=_gates,
        )
    }

    def holds(self, rule: Rule) -> bool:
        """Whether this release is held to a rule."""
        return rule.holds_for(self.release)

    def initial(self) -> State:
        return State()

    def actions(self, state: State) -> Iterable[Action]:
        return ownership_actions.offered(state)

    def bind(self, state: State, action: Action) -> Action | None:
        return ownership_actions.bind(state, action)

    def step(self, state: State, request: Action) -> Outcomes:
        todo = state.todo(request.args["todo"])
        if todo is None:
            new = Todo(request["todo"], **{name: v for name, v in request.args.items() if name != "todo"})
            return [Outcome(state._replace(todos=(*state.todos, new)), {"ok": True}, R.ADD)]
        case, operation = Case(self.holds, state, todo, request), identity(request)
        for receipt in todo.log:
            if receipt.identity == operation:
                return case.retry(receipt)
        outcomes: Outcomes = getattr(case, request.verb)()
        return outcomes

    def view(self, state: State) -> Any:
        return show(state)

    def deadlines(self, state: State) -> Mapping[str, int]:
        held = ((todo.name, todo.live(state.now)) for todo in state.todos)
        return {f"the lease on {name}": lease.expires - state.now for name, lease in held if lease}

    def elapse(self, state: State, seconds: int) -> State:
        return State(state.todos, state.now + seconds)

    def recover(self, state: State) -> Action | None:
        for todo in state.begun():
            if not _gate(state, todo):
                if lease := todo.live(state.now):
                    return Action("complete", lease.owner, todo=todo.name, proof="held")
                agent = todo.claim or next(agent for agent in AGENTS if agent != todo.excludes)
                return Action("acquire", agent, todo=todo.name, scopes=())
        return None
