"""A result's way back to the conversation that asked for it: once, in order, and to nowhere else.

The conversation is the owner's own ("web") or one on a messaging service ("lark"). A pump carries results to its
transcript, and for "lark" to the service too. `service` says how that behaves during one run of the pump.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from aftercrash import ANY, Action, Eventually, Outcome, Rule
from aftercrash.model.loopx.continuity import LOOK, OK, REFUSED, Shown, shown
from aftercrash.model.loopx.settlement.rules import RECOVERY_RFC

_DOC = "LoopX: loopx/capabilities/manager_context/README.md"

ASK = Rule("a question makes one request", _DOC)
REPORT = Rule("a result is queued once, which neither delivers it nor finishes a Todo", _DOC)
IMMUTABLE = Rule("a result is not replaced by other words", _DOC)
SEPARATE = Rule("finishing a Todo delivers nothing", RECOVERY_RFC)
IDLE = Rule("a pump repeats nothing that has ended", _DOC)
TRANSCRIPT = Rule("a result enters its original transcript once", _DOC, claim="recovery progress")
SEND = Rule("a result is sent to its original address, and read back", _DOC, claim="recovery progress")
OFFLINE = Rule("a service that is down undoes nothing, and is tried again", _DOC)
UNKNOWN = Rule("a send that was not read back stays visibly unknown, and is not repeated", _DOC)
RAISED = Rule("a sender that raises after its send keeps its locator, and does not send again", _DOC)
RAISED_AGAIN = Rule("a later readback that raises keeps the send unknown", _DOC)
VERIFY = Rule("a later readback settles a send without another", _DOC, claim="recovery progress")
UNVERIFIED = Rule("a send that can't be found ends as unverified, and is not repeated", _DOC)
SUPERSEDE = Rule("a conclusion supersedes progress that was not sent", _DOC)
WAS_SENT = Rule("a conclusion does not supersede progress that was sent", _DOC)
IN_ORDER = Rule("an update waits for the delivery of the conclusion", _DOC)
CLOSED = Rule("a result for a closed conversation goes nowhere", _DOC)
REVOKED = Rule("a result whose grant is revoked goes nowhere", _DOC)
BACKOFF = Rule("a failed delivery may rest before it is tried again", _DOC, left_open=True)
SAME_KEY = Rule("a send that a crash left unrecorded may be repeated under its key", _DOC, left_open=True)
SEE_OWED, SEE_UNKNOWN = shown("that a result is still owed"), shown("that a delivery is unknown")
SEE_DELIVERED = shown("the result in its conversation")

RULES = tuple(rule for rule in list(globals().values()) if isinstance(rule, Rule))

PROGRESS, CONCLUSION, UPDATE = "progress", "conclusion", "update"
SERVICES = ("up", "down", "unreadable", "no locator", "loses messages", "times out")
UNSURE, GIVEN_UP = "verification_required", "explicit_unverified"
ENDED = ("delivered", "superseded", GIVEN_UP)
LONGEST_REST = 3600
"""No document bounds the backoff. Progress is demanded after this many seconds."""


class Result(NamedTuple):
    name: str
    status: str = "queued"
    shown: bool = False
    """It is in the transcript."""
    sends: int = 0
    """Calls that reached the service. It keeps one message for each idempotency key."""
    located: bool = True
    rest: int = 0


class State(NamedTuple):
    chat: str = ""
    stage: int = 0
    """How many of the steps in `OPENING` are taken."""
    results: tuple[Result, ...] = ()
    closed: bool = False
    granted: bool = True
    finished: bool = False
    """The Todo for the requested work is done."""
    sight: str = ""

    def result(self, name: str) -> Result | None:
        return next((result for result in self.results if result.name == name), None)

    def put(self, new: Result) -> State:
        return self._replace(results=tuple(new if old.name == new.name else old for old in self.results))

    @property
    def barred(self) -> Rule | None:
        return CLOSED if self.closed else None if self.granted else REVOKED

    @property
    def owed(self) -> list[Result]:
        """The results that a pump can still move."""
        stuck = any(each.name == CONCLUSION and each.status == GIVEN_UP for each in self.results)
        return [
            each for each in self.results if each.status not in ENDED and not (stuck and each.name == UPDATE)
        ]


Outcomes = list[Outcome[State]]

OPENING = (Action("ask", "app"), Action("adopt"))


def _delivered(state: State) -> bool:
    ends = [result.status for result in state.results if result.name != PROGRESS]
    return not state.stage or set(ends) == {"delivered"}


def _stands_at(state: State) -> str | None:
    if state.barred:
        return "a closed conversation" if state.closed else "a revoked grant"
    return None if state.owed else "a person's check of a send that can't be verified"


class Pump:
    """One run of the pump. Each method is a step for the result at `at`, and names the next."""

    def __init__(self, state: State, request: Action) -> None:
        self.state, self.request, self.service = state, request, request["service"]
        self.at = request.get("at", 0)
        self.result = state.results[self.at] if self.at < len(state.results) else Result("")

    def visit(self) -> Outcomes:
        state, result = self.state, self.result
        if not result.name:
            return [Outcome(state, OK, self.request.get("why", IDLE))]
        if result.status in ENDED:
            return self.on(None)
        resting = self.on(BACKOFF) if result.rest else []
        if rule := state.barred:
            statuses = (
                (GIVEN_UP, UNSURE) if result.status == UNSURE else ("retry_pending", GIVEN_UP, result.status)
            )
            return resting + [each for status in statuses for each in self.on(rule, status, LONGEST_REST)]
        if result.name == PROGRESS and state.result(CONCLUSION):
            if result.status == UNSURE:
                return resting + self.go("verify", WAS_SENT, firm=True)
            return resting + self.on(SUPERSEDE, "superseded")
        before = state.results[self.at - 1].status if self.at else "delivered"
        if result.name == UPDATE and before != "delivered":
            return self.on(IN_ORDER)
        # A conclusion may wait for progress whose fate is unknown.
        waits = self.on(BACKOFF) if before == UNSURE else []
        return resting + self.go("send", TRANSCRIPT, result._replace(shown=True)) + waits

    def send(self) -> Outcomes:
        result = self.result
        if self.state.chat == "web":
            return self.on(TRANSCRIPT, "delivered")
        if result.status == UNSURE:
            return self.verify()
        given_up = self.on(SEND, GIVEN_UP) if result.sends else []
        if self.service == "down":
            return self.on(OFFLINE, "retry_pending", LONGEST_REST) + given_up
        sent = result._replace(sends=result.sends + 1)
        return self.go("record", SAME_KEY if result.sends else SEND, sent) + given_up

    def record(self) -> Outcomes:
        recorded = self.result._replace(status=UNSURE, located=self.service != "no locator", rest=0)
        return self.go("read_back", SEND, recorded)

    def read_back(self) -> Outcomes:
        if not self.result.located:
            return self.on(UNVERIFIED, GIVEN_UP)
        if self.service == "up":
            return self.on(SEND, "delivered")
        return self.on(RAISED if self.service == "times out" else UNKNOWN, UNSURE, LONGEST_REST)

    def verify(self) -> Outcomes:
        if not self.result.located or self.service == "loses messages":
            return self.on(UNVERIFIED, GIVEN_UP)
        if self.service in ("down", "unreadable", "times out"):
            return self.on(RAISED_AGAIN if self.service == "times out" else UNKNOWN, UNSURE, LONGEST_REST)
        return self.on(VERIFY, "delivered")

    def go(self, step: str, rule: Rule, result: Result | None = None, **notes: Any) -> Outcomes:
        """The pump's run is named by the last rule that it met, unless an earlier one is `firm`."""
        why = self.request["why"] if self.request.get("firm") else rule
        then = self.request.but(step=step, why=why, **notes)
        return [Outcome(self.state.put(result or self.result), None, rule, then)]

    def on(self, rule: Rule | None, status: str = "", rest: int = 0) -> Outcomes:
        """End the visit to this result."""
        result = self.result._replace(status=status, rest=rest) if status else self.result
        return self.go("visit", rule or self.request.get("why", IDLE), result, at=self.at + 1)


@dataclass(frozen=True)
class Deliveries(Shown[State]):
    bounds = (
        "one request; a progress note, a conclusion and an update; a newer conversation on the same channel"
    )
    leaves_out = (
        "attachments, requests between peers, and two pumps at once",
        "a result that is ready before its question's receipt, and a transcript that can't be written",
        "the `source_session_v1` profile, which has a pump of its own",
    )
    rules = RULES
    always = {
        "what is delivered is in its transcript": lambda state: all(
            result.shown for result in state.results if result.status == "delivered"
        )
    }
    sometimes = {
        "a result is delivered while its Todo is open": lambda step: (
            step.rule is TRANSCRIPT and not step.after.finished
        ),
        "an unknown send is settled": lambda step: step.rule is VERIFY,
    }
    eventually = {
        "the conclusion reaches its conversation": Eventually(
            _delivered,
            assuming="the worker reports, the pump runs, the service comes back, and the conversation stays open",
            gate=_stands_at,
        )
    }

    def initial(self) -> State:
        return State()

    def actions(self, state: State) -> Iterator[Action]:
        if state.stage < len(OPENING):
            yield OPENING[state.stage]
            return
        yield from (LOOK, OPENING[0]) if not state.barred else (LOOK,)
        concluded = state.result(CONCLUSION)
        yield from (Action("report", result=name) for name in (CONCLUSION, UPDATE if concluded else PROGRESS))
        if concluded:
            yield Action("report", result=CONCLUSION, words="other words")
        external = state.chat == "lark" and state.owed and not state.barred
        yield from (Action("pump", "app", service=service) for service in SERVICES[: None if external else 1])
        if not state.finished:
            yield Action("finish")
        if state.owed and not state.closed:
            yield Action("hang_up", "user")
            if state.chat == "lark":
                yield Action("permit", "user", granted=not state.granted)

    def bind(self, state: State, action: Action) -> Action | None:
        if action.verb == "open":
            return action
        needed = {"ask": 0, "adopt": 1}.get(action.verb, len(OPENING))
        out_of_turn = action.get("result") == (PROGRESS if state.result(CONCLUSION) else UPDATE)
        if not state.chat or state.stage < needed or out_of_turn:
            return None
        return action

    def _open(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state._replace(chat=request["chat"]), OK)]

    def _ask(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state._replace(stage=max(state.stage, 1)), OK, ASK)]

    def _adopt(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state._replace(stage=2), OK, ASK)]

    def _report(self, state: State, request: Action) -> Outcomes:
        if not state.result(request["result"]):
            state = state._replace(results=(*state.results, Result(request["result"])))
        elif request.get("words"):
            return [Outcome(state, REFUSED, IMMUTABLE)]
        return [Outcome(state, OK, REPORT)]

    def _pump(self, state: State, request: Action) -> Outcomes:
        outcomes: Outcomes = getattr(Pump(state, request), request.get("step", "visit"))()
        return outcomes

    def _finish(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state._replace(finished=True), OK, SEPARATE)]

    def _hang_up(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state._replace(closed=True), OK)]

    def _permit(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state._replace(granted=request["granted"]), OK)]

    def _shown(self, state: State) -> tuple[dict[str, Any], Rule]:
        statuses = [result.status for result in state.results]
        owed = state.stage > 0 and not _delivered(state)
        reply = {
            "cli": statuses,
            "mcp": {"unfinished": ANY if state.barred else int(owed)},
            "app": [[result.name, result.status] for result in state.results if result.shown],
        }
        return reply, SEE_UNKNOWN if {UNSURE, GIVEN_UP} & {*statuses} else SEE_OWED if owed else SEE_DELIVERED

    def view(self, state: State) -> Any:
        return {
            "requests": min(state.stage, 1),
            "adopted": state.stage == 2,
            "results": {result.name: result.status for result in state.results},
            "transcript": [result.name for result in state.results if result.shown],
            "messages": [result.name for result in state.results if result.sends],
            "sends": sum(result.sends for result in state.results),
            "elsewhere": [],
            "todos": ["done" if state.finished else "open"] if state.chat else [],
            "host runs": 0,
            "spends": 0,
        }

    def deadlines(self, state: State) -> Mapping[str, int]:
        rest = max((result.rest for result in state.owed), default=0)
        return {"the backoff": rest} if rest else {}

    def elapse(self, state: State, seconds: int) -> State:
        return state._replace(results=tuple(r._replace(rest=max(0, r.rest - seconds)) for r in state.results))

    def recover(self, state: State) -> Action | None:
        if not state.stage:
            return None
        if state.stage < len(OPENING):
            return OPENING[state.stage]
        if not state.result(CONCLUSION):
            return Action("report", result=CONCLUSION)
        if not state.owed or (state.barred and any(result.rest for result in state.owed)):
            return self.last_look(state)
        rest = self.deadlines(state).get("the backoff")
        return Action("clock", seconds=rest) if rest else Action("pump", "app", service="up")
