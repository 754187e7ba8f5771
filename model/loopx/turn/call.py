"""One call of `turn run-once`, as the atomic steps between which it can be held or killed."""

from __future__ import annotations

from typing import Any

from aftercrash import Action, Outcome, Rule
from aftercrash.model.loopx.ownership.model import Case, Ownership
from aftercrash.model.loopx.ownership.state import Todo
from aftercrash.model.loopx.settlement import rules as S
from aftercrash.model.loopx.settlement.state import STOPS
from aftercrash.model.loopx.turn import rules as R
from aftercrash.model.loopx.turn.state import State, Turn

Outcomes = list[Outcome[State]]

NO_EFFECT = {"ran_host": False, "wrote": False, "spent": False}
REPLANS = ("repair", "replan", "idle replan")
NO_VALIDATOR = ("missing", "broken")

# The gates at which a call can leave its Turn.
REPAIR, OWNER, QUOTA, RETRY = "a repair", "the Todo's owner", "quota", "a retry"


class Call:
    """Each method is one step, and names the next. What a step learns travels in the next one's arguments."""

    def __init__(self, ownership: Ownership, state: State, request: Action) -> None:
        self.ownership, self.state, self.request, self.agent = ownership, state, request, request.actor
        self.record = state.turn(request["turn"]) or Turn(request["turn"], self.agent)

    # The three ways in.

    def turn(self) -> Outcomes:
        """The caller notes the Turn's id before it uses it."""
        if not self.state.turn(self.record.name):
            self.state = self.state._replace(turns=(*self.state.turns, self.record))
            return self.go("decide")
        return self.resume()

    def resume(self) -> Outcomes:
        if not self.state.turn(self.record.name):
            return self.turn()
        return self.go("decide", R.RESTARTS) if self.record.status == "named" else self.enter()

    def reuse_id(self) -> Outcomes:
        if self.record.decided_on == self.state.outlook:
            return self.go("enter", R.SAME_ID, firm=True)
        ending = "replanned" if "replan" in str(self.record.result) else "settled"
        rule = R.SAME_ID_LATER["stopped" if self.record.status == "stopped" else ending]
        rule = rule if self.decide()[0].then else R.NO_REPLAY
        # Only the store is judged, so that one wrong effect can't hide another behind the reply.
        return self.go("enter", rule, firm=True, quiet=True) + self.answer(rule, {})

    # Admission.

    def decide(self) -> Outcomes:
        state, refused = self.state, {"ok": False, "error": "not_admitted"}
        runnable = [todo for todo in state.goal.todos if todo.status == "open"]
        todo = next((todo for todo in runnable if todo.claim in (None, self.agent)), None)
        if not todo:
            return self.answer(R.NOT_OWNER if runnable else R.WITHDRAWN, refused)
        if not state.has_quota:
            return self.answer(R.THROTTLED if state.slots else R.NO_QUOTA, refused)
        plan = {"todo": todo.name, "decided_on": state.outlook, "reworded": todo.name in state.reworded}
        advised = any(turn.advised for turn in state.turns)
        outcomes = self.go("enter", R.ADVICE if advised else None, plan=tuple(plan.items()))
        if not self.holds(todo):
            outcomes += self.answer(R.UNFENCED, {"ok": False})
        if any(turn.status == "open" and turn.agent == self.agent for turn in state.turns):
            outcomes += self.answer(R.UNSETTLED, {"ok": False})
        return outcomes

    def enter(self) -> Outcomes:
        if self.agent in self.state.lanes:
            return self.answer(S.LANE, {"ok": False, "error": "turn_lane_in_flight", **NO_EFFECT})
        turn, outside = self.record, self.state
        self.state = self.state._replace(lanes=self.state.lanes | {self.agent})
        self.request = self.request.but(lane=self.agent)
        if turn.status == "named":
            return self.go("open")
        if turn.status == "open":
            return self.go("reopen", gate="")
        # A replay holds the lane too, but only a rival can tell.
        rule, replayed = self.request.get("why", S.REPLAYS), {"status": turn.status, "replayed": True}
        [replay] = self.end(rule, {"ok": True, **replayed, **NO_EFFECT})
        assert replay.then
        return [Outcome(outside, self.reply(replay.then), rule), replay]

    def open(self) -> Outcomes:
        self.record = self.record._replace(status="open", **dict(self.request["plan"]))
        return self.go("host")

    def reopen(self) -> Outcomes:
        """Go on from the last step that is durable, and repeat none before it."""
        turn = self.record
        if not turn.result:
            return self.go("host", S.HOST_AGAIN)
        if turn.result in STOPS or not turn.check:
            return self.go("validate", S.SAVED)
        if turn.check != "passed":
            return self.go("validate", R.ADVICE if turn.advised else S.RECHECK, check="pending")
        if turn.finished or turn.writebacks:
            return self.go("settle", self.debt())
        again = self.go("validate", R.OLD_PASS, check="pending")
        stands = self.request.get("validator") in NO_VALIDATOR or self.verdict() == "passed"
        if stands or (self.finishes_first() and self.barred()):
            return self.go("settle", S.SAVED) + again
        rule = R.NEW_VERIFIER if self.state.artifact(self.agent) == "right" else R.NEW_ARTIFACT
        return self.go("validate", rule, firm=True, check="pending") + self.fail(rule, REPAIR)

    # The host and the validator.

    def host(self) -> Outcomes:
        return self.go("work", hosts=self.record.hosts + 1)

    def work(self) -> Outcomes:
        if self.request.get("result") not in STOPS:
            self.state = self.state.with_artifact(self.agent, self.request.get("answer", "right"))
        return self.go("save")

    def save(self) -> Outcomes:
        result = self.request.get("result", "progress")
        if result == "dies":
            return self.fail(S.HOST_FAILS, REPAIR, error="host_failure")
        if result in ("malformed", "foreign"):
            return self.fail(S.CANDIDATE, REPAIR, error="validation_failed")
        return self.go("validate", result=result)

    def validate(self) -> Outcomes:
        if self.record.result in STOPS:
            return self.end(S.STOPS, {"ok": True, "wrote": False, "spent": False}, status="stopped")
        if self.request.get("validator") in NO_VALIDATOR:
            return self.go("judge", verdict="no verdict")
        return self.go("judge", verdict=self.verdict(), checks=self.record.checks + 1)

    def judge(self) -> Outcomes:
        verdict, why = self.request["verdict"], self.request.get("why")
        self.record = self.record._replace(check=verdict)
        if verdict == "passed":
            return self.go("settle")
        rule = S.NO_EVIDENCE if verdict == "no verdict" else why if why is R.ADVICE else R.WRONG_OUTPUT
        return self.fail(rule, REPAIR, error="validation_failed")

    # Settlement.

    def settle(self) -> Outcomes:
        if self.finishes_first():
            return self.go("finish", next="write_back", settings=self.state.settings)
        return self.go("write_back", closes=self.record.result == "completion")

    def finish(self) -> Outcomes:
        if rule := self.barred():
            return self.fail(rule, OWNER)
        others = self.fail(R.BLOCKED, OWNER) if self.todo().status == "blocked" else []
        if self.request["settings"] != self.state.settings:
            others += self.fail(R.CONTENDED, RETRY)
        [done] = self.case().commit(R.COMPLETES, status="done")
        self.state = self.state._replace(goal=done.state)
        return self.go(self.request["next"], finished=True) + others

    def write_back(self) -> Outcomes:
        turn = self.record
        if turn.writebacks:
            return self.go("weigh")
        written = self.go("weigh", writebacks=1)
        if not turn.finished and not self.holds(self.todo()):
            return [each._replace(rule=R.UNFENCED) for each in written] + self.fail(R.UNFENCED, OWNER)
        return written + (self.fail(R.NOTES, OWNER) if turn.result in REPLANS and not self.state.soft else [])

    def weigh(self) -> Outcomes:
        """Quota is read before the spend commits, and no document closes that window."""
        if self.record.spends:
            return self.go("close")
        if not self.state.slots:
            return self.fail(R.PAUSED, QUOTA, error="quota_spend_failed")
        spend = self.go("spend", runs=self.state.runs)
        return spend if self.state.has_quota else self.fail(R.OVERDRAWN, QUOTA) + spend

    def spend(self) -> Outcomes:
        raced = self.fail(R.CONTENDED, RETRY) if self.request["runs"] != self.state.runs else []
        return self.go("close", spends=1) + raced

    def close(self) -> Outcomes:
        turn = self.record
        if self.request.get("closes") and not turn.finished:
            return self.go("finish", next="close", settings=self.state.settings)
        usual = S.CLOSES if turn.todo in self.state.last else R.COMPLETES
        usual = usual if turn.finished else R.REPLANS if turn.result in REPLANS else S.SETTLES
        return self.end(
            self.request.get("why", usual), {"ok": True, "status": "committed"}, status="committed"
        )

    def leave(self) -> Outcomes:
        state = self.state._replace(lanes=self.state.lanes - {self.request["lane"]})
        return [Outcome(state, self.reply(self.request), self.request["why"])]

    # What the steps share.

    def todo(self) -> Todo:
        todo = self.state.goal.todo(self.record.todo)
        assert todo
        return todo

    def debt(self) -> Rule:
        """What a Turn owes once its first effect has committed."""
        turn = self.record
        if turn.spends or not turn.writebacks:
            return R.OWES_END if turn.spends else R.OWES_WRITEBACK
        if turn.result == "idle replan":
            return R.IDLE_REPLAN
        if any(other.writebacks for other in self.state.turns if other is not turn):
            return R.OVERTAKEN
        lost = self.state.soft and not turn.finished and not self.holds(self.todo())
        return R.OWES_REGARDLESS if lost else R.OWES_SPEND

    def case(self) -> Case:
        """A Turn carries no lease's proof, so it asks to finish its Todo as any caller without one would."""
        request = Action("complete", self.agent, turn=self.record.name)
        return Case(self.ownership.holds, self.state.goal, self.todo(), request)

    def finishes_first(self) -> bool:
        """A completion finishes its Todo before its writeback, or with no follow-up, after its spend."""
        turn = self.record
        return turn.result == "completion" and not turn.finished and turn.todo not in self.state.last

    def barred(self) -> Rule | None:
        """Why the Turn can't finish its Todo now."""
        case = self.case()
        if case.todo.finished:
            return R.TOO_LATE
        if case.outsider(self.agent):
            return R.REPLACED
        if not self.state.soft:
            return R.NO_LEASE if case.ended() else R.NO_PROOF
        return R.REWORDED if (case.todo.name in self.state.reworded) != self.record.reworded else None

    def holds(self, todo: Todo) -> bool:
        """Whether the Todo is still this agent's to work on, as it was worded."""
        lease, turn = todo.live(self.state.goal.now), self.record
        leased = self.state.soft or (lease is not None and lease.owner == self.agent)
        same = turn.status == "named" or (todo.name in self.state.reworded) == turn.reworded
        return leased and same and todo.status == "open" and todo.claim in (None, self.agent)

    def verdict(self) -> str:
        right = self.state.artifact(self.agent) == "right" and self.request.get("validator") != "stricter"
        return "passed" if right else "failed"

    def go(self, step: str, rule: Rule | None = None, **changes: Any) -> Outcomes:
        """Take this step. Each change is to the Turn if it names a field of one, and else a note for later."""
        mine = {name: changes.pop(name) for name in Turn._fields if name in changes}
        # The latest rule names the call's end, unless an earlier one was firm.
        rule = self.request["why"] if self.request.get("firm") else rule
        changes["life"] = self.state.life(self.agent)
        then = self.request.but(step, **changes, **{"why": rule} if rule else {})
        return [Outcome(self.state.put(self.record._replace(**mine)), None, rule or R.STEP, then)]

    def end(self, rule: Rule, reply: dict[str, Any], **changes: Any) -> Outcomes:
        return self.go("leave", rule, reply=tuple(reply.items()), **changes)

    def fail(self, rule: Rule, gate: str, **reply: Any) -> Outcomes:
        return self.end(rule, {"ok": False, **reply}, gate=gate)

    def answer(self, rule: Rule, reply: dict[str, Any]) -> Outcomes:
        return [Outcome(self.state, reply, rule)]

    @staticmethod
    def reply(request: Action) -> dict[str, Any]:
        return {} if request.get("quiet") else dict(request["reply"])
