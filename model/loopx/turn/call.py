"""One call of `turn run-once`, as the atomic steps between which it can be held or killed."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

from aftercrash import Action, Continue, Outcome, Rule
from aftercrash.api.sequence import Continuation, Steps
from aftercrash.model.loopx.ownership.model import Case, Ownership
from aftercrash.model.loopx.ownership.state import Todo
from aftercrash.model.loopx.settlement import rules as S
from aftercrash.model.loopx.settlement.state import STOPS
from aftercrash.model.loopx.turn import rules as R
from aftercrash.model.loopx.turn.state import State, Turn

Results = list[Outcome[State] | Continue[State]]

NO_EFFECT = {"ran_host": False, "wrote": False, "spent": False}
REPLANS = ("repair", "replan", "idle replan")
NO_VALIDATOR = ("missing", "broken")

# The gates at which a call can leave its Turn.
REPAIR, OWNER, QUOTA, RETRY = "a repair", "the Todo's owner", "quota", "a retry"


class Plan(NamedTuple):
    """What admission decided."""

    todo: str
    decided_on: Any
    reworded: bool
    advised: bool


class Call:
    def __init__(self, ownership: Ownership, request: Action) -> None:
        self.ownership, self.request, self.agent = ownership, request, request.actor
        self.reason: Rule | None = None
        """Why the call took the way that it did. It names a good end."""
        self.binding: Rule | None = None
        """A rule that the whole rest of the call is judged under, however it ends."""

    # The sequence. Any step may end the call instead of going on.

    def steps(self) -> Steps:
        stage = yield from self.begin()
        if stage == "host":
            yield self.host
            yield self.work
            yield self.save
        if stage != "settle":
            verdict = yield self.validate
            yield partial(self.judge, verdict)
        yield from self.settle()

    def begin(self) -> Steps:
        """Take the lane, and open or reopen the journal. Returns the stage to go on from."""
        if self.request.verb == "reuse_id":
            self.binding = yield self.look_up
            status = yield self.enter
        else:
            status = yield self.find
        if status in ("new", "restarted"):
            plan = yield self.decide
            if plan.advised:
                self.reason = R.ADVICE
            elif status == "restarted":
                self.reason = R.RESTARTS
            status = yield self.enter
            if status == "named":
                yield partial(self.open, plan)
                return "host"
        stage, self.reason = yield self.reopen
        if self.reason in (R.NEW_ARTIFACT, R.NEW_VERIFIER):
            self.binding = self.binding or self.reason
        return stage

    def settle(self) -> Steps:
        finishes_first, settings = yield self.prepare
        if finishes_first:
            yield partial(self.finish, settings)
        yield self.write_back
        owes, runs = yield self.weigh
        if owes:
            yield partial(self.spend, runs)
        settings = yield self.close
        # Only a completion that has still to finish its Todo comes this far.
        yield partial(self.finish, settings)
        yield self.close

    # Admission.

    def find(self, state: State) -> Results:
        """The caller notes a new Turn's id before it uses it. A Turn with a journal needs no admission."""
        turn = self.turn(state)
        if not state.turn(turn.name):
            return self.go(state._replace(turns=(*state.turns, turn)), "new")
        if turn.status == "named":
            return self.go(state, "restarted", R.RESTARTS)
        return self.enter(state)

    def look_up(self, state: State) -> Results:
        turn = self.turn(state)
        if turn.decided_on == state.outlook:
            return self.go(state, R.SAME_ID, R.SAME_ID)
        if not isinstance(self.decide(state)[0], Continue):
            rule = R.NO_REPLAY
        elif turn.status == "stopped":
            rule = R.SAME_ID_LATER["stopped"]
        else:
            rule = R.SAME_ID_LATER["replanned" if "replan" in str(turn.result) else "settled"]
        return [*self.go(state, rule, rule), Outcome(state, {}, rule)]

    def decide(self, state: State) -> Results:
        refused = {"ok": False, "error": "not_admitted"}
        runnable = [todo for todo in state.goal.todos if todo.status == "open"]
        todo = next((todo for todo in runnable if todo.claim in (None, self.agent)), None)
        if not todo:
            return [Outcome(state, refused, R.NOT_OWNER if runnable else R.WITHDRAWN)]
        if not state.has_quota:
            return [Outcome(state, refused, R.THROTTLED if state.slots else R.NO_QUOTA)]
        advised = any(turn.advised for turn in state.turns)
        plan = Plan(todo.name, state.outlook, todo.name in state.reworded, advised)
        results = self.go(state, plan, R.ADVICE if advised else R.STEP)
        if not self.holds(state, todo):
            results.append(Outcome(state, {"ok": False}, R.UNFENCED))
        if any(turn.status == "open" and turn.agent == self.agent for turn in state.turns):
            results.append(Outcome(state, {"ok": False}, R.UNSETTLED))
        return results

    def enter(self, state: State) -> Results:
        if self.agent in state.lanes:
            return [Outcome(state, {"ok": False, "error": "turn_lane_in_flight", **NO_EFFECT}, S.LANE)]
        status, inside = self.turn(state).status, state._replace(lanes=state.lanes | {self.agent})
        if status == "named":
            return self.go(inside, status)
        if status == "open":
            return self.go(self.put(inside, gate=""), status)
        # A replay holds the lane too, but only a rival can tell.
        rule = self.binding or self.reason or S.REPLAYS
        reply = {"ok": True, "status": status, "replayed": True, **NO_EFFECT}
        return [Outcome(state, self.judged(reply), rule), *self.end(inside, rule, reply)]

    def open(self, plan: Plan, state: State) -> Results:
        return self.go(
            self.put(state, status="open", todo=plan.todo, decided_on=plan.decided_on, reworded=plan.reworded)
        )

    def reopen(self, state: State) -> Results:
        """Go on from the last step that is durable, and repeat none before it."""
        turn = self.turn(state)

        def go_on(stage: str, rule: Rule) -> Results:
            return self.go(state, (stage, rule), rule)

        def check_again(rule: Rule) -> Results:
            return self.go(self.put(state, check="pending"), ("validate", rule), rule)

        if not turn.result:
            return go_on("host", S.HOST_AGAIN)
        if turn.result in STOPS or not turn.check:
            return go_on("validate", S.SAVED)
        if turn.check != "passed":
            return check_again(R.ADVICE if turn.advised else S.RECHECK)
        if turn.finished or turn.writebacks:
            return go_on("settle", self.debt(state))
        stands = self.request.get("validator") in NO_VALIDATOR or self.verdict(state) == "passed"
        if stands or (self.finishes_first(state) and self.barred(state)):
            return go_on("settle", S.SAVED) + check_again(R.OLD_PASS)
        rule = R.NEW_VERIFIER if state.artifact(self.agent) == "right" else R.NEW_ARTIFACT
        return check_again(rule) + self.fail(state, rule, REPAIR)

    # The host and the validator.

    def host(self, state: State) -> Results:
        return self.go(self.put(state, hosts=self.turn(state).hosts + 1))

    def work(self, state: State) -> Results:
        if self.request.get("result") in STOPS:
            return self.go(state)
        return self.go(state.with_artifact(self.agent, self.request.get("answer", "right")))

    def save(self, state: State) -> Results:
        result = self.request.get("result", "progress")
        if result == "dies":
            return self.fail(state, S.HOST_FAILS, REPAIR, error="host_failure")
        if result in ("malformed", "foreign"):
            return self.fail(state, S.CANDIDATE, REPAIR, error="validation_failed")
        return self.go(self.put(state, result=result))

    def validate(self, state: State) -> Results:
        turn = self.turn(state)
        if turn.result in STOPS:
            stopped = self.put(state, status="stopped")
            return self.end(stopped, S.STOPS, {"ok": True, "wrote": False, "spent": False})
        if self.request.get("validator") in NO_VALIDATOR:
            return self.go(state, "no verdict")
        return self.go(self.put(state, checks=turn.checks + 1), self.verdict(state))

    def judge(self, verdict: str, state: State) -> Results:
        state = self.put(state, check=verdict)
        if verdict == "passed":
            return self.go(state)
        if verdict == "no verdict":
            return self.fail(state, S.NO_EVIDENCE, REPAIR, error="validation_failed")
        rule = R.ADVICE if self.reason is R.ADVICE else R.WRONG_OUTPUT
        return self.fail(state, rule, REPAIR, error="validation_failed")

    # Settlement.

    def prepare(self, state: State) -> Results:
        return self.go(state, (True, state.settings) if self.finishes_first(state) else (False, None))

    def finish(self, settings: tuple[int, int], state: State) -> Results:
        if rule := self.barred(state):
            return self.fail(state, rule, OWNER)
        [done] = self.case(state).commit(R.COMPLETES, status="done")
        results = self.go(self.put(state._replace(goal=done.state), finished=True))
        if self.todo(state).status == "blocked":
            results += self.fail(state, R.BLOCKED, OWNER)
        if settings != state.settings:
            results += self.fail(state, R.CONTENDED, RETRY)
        return results

    def write_back(self, state: State) -> Results:
        turn = self.turn(state)
        if turn.writebacks:
            return self.go(state)
        written = self.put(state, writebacks=1)
        if not turn.finished and not self.holds(state, self.todo(state)):
            return [Continue(written, rule=R.UNFENCED), *self.fail(state, R.UNFENCED, OWNER)]
        if turn.result in REPLANS and not state.soft:
            return self.go(written) + self.fail(state, R.NOTES, OWNER)
        return self.go(written)

    def weigh(self, state: State) -> Results:
        """Quota is read before the spend commits, and no document closes that window."""
        if self.turn(state).spends:
            return self.go(state, (False, None))
        if not state.slots:
            return self.fail(state, R.PAUSED, QUOTA, error="quota_spend_failed")
        spends = self.go(state, (True, state.runs))
        return spends if state.has_quota else self.fail(state, R.OVERDRAWN, QUOTA) + spends

    def spend(self, runs: int, state: State) -> Results:
        results = self.go(self.put(state, spends=1))
        if runs != state.runs:
            results += self.fail(state, R.CONTENDED, RETRY)
        return results

    def close(self, state: State) -> Results:
        turn = self.turn(state)
        if turn.result == "completion" and not turn.finished:
            return self.go(state, state.settings)
        if turn.finished:
            usual = S.CLOSES if turn.todo in state.last else R.COMPLETES
        else:
            usual = R.REPLANS if turn.result in REPLANS else S.SETTLES
        committed = self.put(state, status="committed")
        return self.end(committed, self.reason or usual, {"ok": True, "status": "committed"})

    # What the steps ask.

    def turn(self, state: State) -> Turn:
        return state.turn(self.request["turn"]) or Turn(self.request["turn"], self.agent)

    def todo(self, state: State) -> Todo:
        todo = state.goal.todo(self.turn(state).todo)
        assert todo
        return todo

    def debt(self, state: State) -> Rule:
        """What a Turn owes once its first effect has committed."""
        turn = self.turn(state)
        if turn.spends or not turn.writebacks:
            return R.OWES_END if turn.spends else R.OWES_WRITEBACK
        if turn.result == "idle replan":
            return R.IDLE_REPLAN
        if any(other.writebacks for other in state.turns if other is not turn):
            return R.OVERTAKEN
        lost = state.soft and not turn.finished and not self.holds(state, self.todo(state))
        return R.OWES_REGARDLESS if lost else R.OWES_SPEND

    def case(self, state: State) -> Case:
        """A Turn carries no lease's proof, so it asks to finish its Todo as any caller without one would."""
        request = Action("complete", self.agent, turn=self.request["turn"])
        return Case(self.ownership.holds, state.goal, self.todo(state), request)

    def finishes_first(self, state: State) -> bool:
        """A completion finishes its Todo before its writeback, or with no follow-up, after its spend."""
        turn = self.turn(state)
        return turn.result == "completion" and not turn.finished and turn.todo not in state.last

    def barred(self, state: State) -> Rule | None:
        """Why the Turn can't finish its Todo now."""
        case = self.case(state)
        if case.todo.finished:
            return R.TOO_LATE
        if case.outsider(self.agent):
            return R.REPLACED
        if not state.soft:
            return R.NO_LEASE if case.ended() else R.NO_PROOF
        return R.REWORDED if (case.todo.name in state.reworded) != self.turn(state).reworded else None

    def holds(self, state: State, todo: Todo) -> bool:
        """Whether the Todo is still this agent's to work on, as it was worded."""
        lease, turn = todo.live(state.goal.now), self.turn(state)
        leased = state.soft or (lease is not None and lease.owner == self.agent)
        same = turn.status == "named" or (todo.name in state.reworded) == turn.reworded
        return leased and same and todo.status == "open" and todo.claim in (None, self.agent)

    def verdict(self, state: State) -> str:
        right = state.artifact(self.agent) == "right" and self.request.get("validator") != "stricter"
        return "passed" if right else "failed"

    # How a step ends.

    def put(self, state: State, **changes: Any) -> State:
        return state.put(self.turn(state)._replace(**changes))

    def go(self, state: State, learned: Hashable = None, rule: Rule = R.STEP) -> Results:
        return [Continue(state, learned, self.binding or rule)]

    def end(self, state: State, rule: Rule, reply: dict[str, Any]) -> Results:
        """All that is left is to `leave`."""
        rule = self.binding or rule
        then = self.request.but("leave", rule=rule, reply=tuple(self.judged(reply).items()))
        return [Outcome(state, None, rule, then)]

    def fail(self, state: State, rule: Rule, gate: str, **reply: Any) -> Results:
        return self.end(self.put(state, gate=gate), rule, {"ok": False, **reply})

    def judged(self, reply: dict[str, Any]) -> dict[str, Any]:
        """Once the goal has changed, only the store is judged, so that no reply can hide a wrong effect."""
        if self.request.verb == "reuse_id" and self.binding is not R.SAME_ID:
            return {}
        return reply


def leave(state: State, request: Action) -> Outcome[State]:
    """The last step of every call that took the lane."""
    return Outcome(state.without_lane(request.actor), dict(request["reply"]), request["rule"])


def has_lane(step: Action) -> bool:
    """Whether a call that stands before this step has taken its lane."""
    if isinstance(step, Continuation):
        return step.before not in ("decide", "enter")
    return step.verb == "leave"
