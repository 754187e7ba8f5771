"""A monitor: quiet until it is due, then polled once, with one successor for a change and no spend.

A heartbeat asks whether to run, and a poll under the same id reports what it observed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from aftercrash import ANY, Action, Eventually, Outcome, Rule
from aftercrash.model.loopx.continuity import LOOK, OK, REFUSED, Shown, shown, surfaces

_TODOS = "LoopX: docs/project-agent-todo-contract.md"
_RECEIPT = "LoopX: docs/reference/protocols/quota-monitor-observation-receipt-v0.md"

QUIET = Rule("a monitor is quiet until it is due", _TODOS)
DUE = Rule("a monitor is selected from its due time on", _TODOS, claim="recovery progress")
EXPIRED = Rule("an expired monitor does not catch up", _TODOS)
UNADMITTED = Rule("a poll needs a heartbeat that selected its monitor", _RECEIPT)
UNCHANGED = Rule("an unchanged poll counts, sets the next due time, and spends nothing", _TODOS)
MOVED = Rule("a new hash that is not material resets the count and starts no generation", _TODOS)
MATERIAL = Rule("a material change starts one generation", _TODOS)
SUCCESSOR = Rule("a material change and its one successor commit together", _RECEIPT)
OLD_NEWS = Rule("the same hash again starts no generation", _TODOS)
NO_SUCCESSOR = Rule("a poll with no new generation makes no successor", _TODOS)
SETTLES = Rule("a committed observation gets one receipt", _RECEIPT, claim="recovery progress")
SETTLES_LATE = Rule(
    "a committed observation settles after its lease ends", _RECEIPT, claim="recovery progress"
)
REPLAY = Rule("an exact retry of a poll replays it", _RECEIPT)
CONFLICT = Rule("a changed retry of a poll is refused", _RECEIPT)
NO_LEASE = Rule("under hard_lease, a new observation needs a live lease", _RECEIPT)
RUN = Rule("a monitor's successor gets one Turn", _TODOS, claim="recovery progress")
OVERTAKEN = Rule("a heartbeat that is retried past a deadline may keep its answer", _RECEIPT, left_open=True)
WAITS = Rule("a retried heartbeat may wait for another that owes its poll", _RECEIPT, left_open=True)
SEE_QUIET, SEE_DUE = shown("that a monitor is quiet"), shown("that a monitor is due")
SEE_WORK = shown("a monitor's successor")

RULES = tuple(rule for rule in list(globals().values()) if isinstance(rule, Rule))

MONITOR, FOLLOW_UP, CADENCE, MOST_BEATS = "monitor", "follow-up", 1800, 3

OBSERVATIONS: tuple[dict[str, Any], ...] = (
    {"hash": "h1"},
    {"hash": "h2"},
    {"hash": "h1", "material": True},
    {"hash": "h1", "material": True, "successor": FOLLOW_UP},
    {"hash": "h2", "material": True, "successor": FOLLOW_UP},
)


class Beat(NamedTuple):
    selected: bool
    poll: Action | None = None
    """The poll whose observation is committed."""
    settled: bool = False


class State(NamedTuple):
    now: int = 0
    due: int | None = None
    """None until the monitor is added."""
    expires: int | None = None
    soft: bool = False
    lease: int | None = None
    """When the monitor's lease ends."""
    hash: str | None = None
    unchanged: int | None = 0
    """None where no document says whether a first observation counts."""
    generation: int = 0
    beats: tuple[Beat, ...] = ()
    follow_up: str | None = None
    """The successor's status."""
    sight: str = ""

    @property
    def schedule(self) -> Rule:
        if self.expires is not None and self.now >= self.expires:
            return EXPIRED
        return DUE if self.due is not None and self.now >= self.due else QUIET

    @property
    def may_observe(self) -> bool:
        return self.soft or (self.lease is not None and self.now < self.lease)

    @property
    def owes_poll(self) -> bool:
        return bool(self.beats) and self.beats[-1].selected and not self.beats[-1].settled

    def put(self, number: int, beat: Beat) -> State:
        return self._replace(beats=(*self.beats[: number - 1], beat, *self.beats[number:]))


Outcomes = list[Outcome[State]]


def _done(state: State) -> bool:
    waiting = state.schedule is DUE and not state.follow_up
    return not (state.owes_poll or waiting or state.follow_up == "open")


def _stands_at(state: State) -> str | None:
    if state.schedule is EXPIRED:
        return "a monitor that expired after it was selected"
    return None if state.may_observe else "a new lease"


@dataclass(frozen=True)
class Monitors(Shown[State]):
    bounds = f"one agent, one monitor, {MOST_BEATS} heartbeats, two hashes, one successor"
    leaves_out = (
        "polls beside other runnable work, and polls after the successor's Turn",
        "Todos that wait on a monitor, reactivation, and faults inside the successor's Turn",
    )
    rules = RULES
    always = {"a successor has a generation": lambda state: state.generation > 0 or not state.follow_up}
    sometimes = {
        "a monitor that was quiet is polled": lambda step: (
            step.action.verb == "settle" and not step.before.beats[0].selected
        )
    }
    eventually = {
        "a due monitor is polled, and its successor runs once": Eventually(
            _done, assuming="heartbeats go on, and the agent keeps its lease", gate=_stands_at
        )
    }

    def initial(self) -> State:
        return State()

    def actions(self, state: State) -> Iterator[Action]:
        yield LOOK
        if state.follow_up == "open":
            yield Action("work")
        if not (state.owes_poll or state.follow_up) and len(state.beats) < MOST_BEATS:
            yield Action("beat")
        if state.owes_poll and not state.beats[-1].poll:
            offered = OBSERVATIONS if state.soft else OBSERVATIONS[:1]
            yield from (Action("poll", **each) for each in offered)
        elif state.beats and not state.beats[-1].selected:
            yield Action("poll", **OBSERVATIONS[0])
        if any(beat.settled for beat in state.beats):
            yield from (Action("repeat"), Action("repeat", hash="h3"))
            # The first poll's hash again, with another meaning.
            yield Action("repeat", material=True, successor="follow-up")

    def bind(self, state: State, action: Action) -> Action | None:
        if action.verb in ("soften", "watch", "look"):
            return action if action.verb != "look" or state.due is not None else None
        if state.due is None:
            return None
        if action.verb == "work":
            return action.but(turn="turn 1") if state.follow_up == "open" and not state.owes_poll else None
        if action.verb == "beat":
            return None if state.owes_poll or state.follow_up else action.but(beat=len(state.beats) + 1)
        if action.verb == "repeat":
            first = next((beat.poll for beat in state.beats if beat.poll), None)
            return first and first.but(**action.args)
        if action.verb == "poll":
            given = {"beat": len(state.beats), "leased": state.lease is not None, "at": state.now}
            return action.but(**given | action.args) if state.beats else None
        return None if state.soft else action

    def _soften(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state._replace(soft=True), OK)]

    def _watch(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state._replace(due=request["due"], expires=request.get("expires")), OK)]

    def _lease(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state._replace(lease=state.now + request["ttl"]), OK)]

    def _beat(self, state: State, request: Action) -> Outcomes:
        number, selected = request["beat"], state.schedule is DUE
        fresh = Outcome(
            state.put(number, Beat(selected)), {"run": MONITOR if selected else None}, state.schedule
        )
        if number > len(state.beats):
            return [fresh]
        if state.beats[number - 1].selected == selected:
            # Only a late retry makes two heartbeats owe a poll at once, and no document says which goes first.
            owing = [n for n, beat in enumerate(state.beats, 1) if beat.selected and not beat.settled]
            waits = [Outcome(state, {"run": None}, WAITS)] if set(owing) - {number} else []
            return [fresh, *waits]
        return [fresh._replace(rule=OVERTAKEN), Outcome(state, {"run": None if selected else ANY}, OVERTAKEN)]

    def _poll(self, state: State, request: Action) -> Outcomes:
        beat = state.beats[request["beat"] - 1]
        if not beat.selected:
            return [Outcome(state, REFUSED, UNADMITTED)]
        if beat.poll and beat.poll != request:
            return [Outcome(state, REFUSED, CONFLICT)]
        if beat.poll:
            return [Outcome(state, OK, REPLAY)] if beat.settled else self._settle(state, request)
        if not state.may_observe:
            return [Outcome(state, REFUSED, NO_LEASE)]
        outcomes = self._observe(state, request)
        if state.schedule is EXPIRED:
            # The monitor was selected in time, and no document says that its poll must then be refused.
            outcomes.append(Outcome(state, REFUSED, OVERTAKEN))
        return outcomes

    def _observe(self, state: State, request: Action) -> Outcomes:
        same, material = request["hash"] == state.hash, request.get("material")
        if request.get("successor") and same:
            return [Outcome(state, REFUSED, NO_SUCCESSOR)]
        rule = (
            (OLD_NEWS if same else MATERIAL) if material else MOVED if state.hash and not same else UNCHANGED
        )
        counted = None if state.unchanged is None or not state.hash else state.unchanged + 1
        state = state._replace(
            hash=request["hash"],
            unchanged=counted if rule is UNCHANGED else 0,
            generation=state.generation + (rule is MATERIAL),
            follow_up="open" if request.get("successor") else state.follow_up,
        ).put(request["beat"], Beat(True, request))
        rule = SUCCESSOR if request.get("successor") else rule
        # A retry may keep the time of its first attempt.
        times = dict.fromkeys((state.now, request["at"]))
        return [
            Outcome(state._replace(due=at + CADENCE), None, rule, request.but("settle", why=rule))
            for at in times
        ]

    def _settle(self, state: State, request: Action) -> Outcomes:
        settled = state.put(request["beat"], state.beats[request["beat"] - 1]._replace(settled=True))
        return [Outcome(settled, OK, request.get("why", SETTLES if state.may_observe else SETTLES_LATE))]

    def _work(self, state: State, request: Action) -> Outcomes:
        return [Outcome(state._replace(follow_up="done"), {"ok": True, "status": "committed"}, RUN)]

    def _shown(self, state: State) -> tuple[dict[str, Any], Rule]:
        due, statuses = state.schedule is DUE, [(MONITOR, "open"), (FOLLOW_UP, state.follow_up or "done")]
        run = FOLLOW_UP if state.follow_up == "open" else MONITOR if due else None
        # An unsettled heartbeat, or a finished successor, may put a replan before the next poll.
        run = ANY if state.owes_poll or (due and state.follow_up == "done") else run
        reply = surfaces(statuses, run, due=[MONITOR] if due else [])
        return reply, SEE_WORK if state.follow_up else SEE_DUE if due else SEE_QUIET

    def unsure(self, request: Action, reply: Any) -> bool:
        """`should-run` fails closed when its store does. It then says `blocked_health`, and nothing of the goal."""
        return "blocked" in reply or super().unsure(request, reply)

    def view(self, state: State) -> Any:
        monitor = {
            "status": "open",
            "due": state.due,
            "hash": state.hash,
            "unchanged": ANY if state.unchanged is None else state.unchanged,
            "generation": state.generation,
            "lease": state.lease,
        }
        turns = int(state.follow_up == "done")
        return {
            "monitors": [] if state.due is None else [monitor],
            "successors": [state.follow_up] if state.follow_up else [],
            "receipts": [number for number, beat in enumerate(state.beats, 1) if beat.settled],
            "log agrees": True,
            "host runs": turns,
            "spends": turns,
        }

    def deadlines(self, state: State) -> Mapping[str, int]:
        times = {"the next poll": state.due, "the monitor": state.expires, "the lease": state.lease}
        return {name: at - state.now for name, at in times.items() if at is not None and at > state.now}

    def elapse(self, state: State, seconds: int) -> State:
        return state._replace(now=state.now + seconds)

    def recover(self, state: State) -> Action | None:
        if state.due is None:
            return None
        if state.owes_poll and (committed := state.beats[-1].poll):
            return committed
        if state.follow_up == "open":
            return Action("work")
        if _done(state) or _stands_at(state):
            return self.last_look(state)
        return Action("poll", **OBSERVATIONS[0]) if state.owes_poll else Action("beat")
