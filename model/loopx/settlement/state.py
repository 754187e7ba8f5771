"""What a Turn can be, and what its host, validator and providers can do to it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from aftercrash.api.contract import Action
from aftercrash.model.loopx.settlement import rules
from aftercrash.model.loopx.settlement.rules import EFFECTS

AGENTS = {"turn 1": "a", "turn 2": "a", "turn 3": "b"}
STRANGER = "c"
"""An agent that has no Turn of its own."""
SECOND_TURN = "turn 2"
"""The only one that follows another Turn of its agent."""
MATERIAL = {
    "progress": "validated_progress",
    "detailed progress": "validated_progress",
    "completion": "validated_completion",
    "successor": "validated_completion",
    "terminal": "validated_completion",
    "repair": "repair_required",
    "replan": "replan_required",
}
STOPS = {"wait": "wait", "user action": "user_action_required", "iteration failed": "iteration_failed"}
CONTINUATIONS = {"completion": "active_goal", "successor": "successor", "terminal": "no_followup"}
BUDGETS = {"timed out": 2, "rate limited": 3}
"""The attempts that LoopX declares for each transient failure. Its reply must agree."""
BAD_HOSTS = ("malformed", "foreign", *BUDGETS, "out of quota", "dies", "cancelled")
VERDICTS = {"asks for repair": "repair_required", "asks for a replan": "replan_required"}
NO_VERDICTS = ("raises", "missing", "contradictory", "skips")
TROUBLES = ("refuses", "times out", "loses its reply", "cancelled", "foreign", "unclear")
BAD_COMPLETIONS = ("no completion", "another Todo", "wrong continuation")
BAD_READBACKS = ("unknown", "raises", "missing", "foreign", "empty", "contradictory", "unheard of")
SINCE: dict[object, str] = {
    "inspect": rules.INSPECTS.since,
    "intrude": rules.IDENTITY.since,
    ("host", "iteration failed"): "1.0.3",
    **{(effect, "foreign"): "0.5.2" for effect in EFFECTS},
    **{("readback", way): "0.5.2" for way in (*BAD_READBACKS, "no completion")},
    **{("observer", way): rules.PROJECTION.since for way in ("fails", "works")},
}
"""The first release that has a verb, or the words or the callback for a trouble."""

CHECKPOINTS = ("start", "result", "validation", *EFFECTS)
FAILURES = ("writeback_failed", "quota_spend_failed", "terminal_closeout_failed")
PENDING = "scheduler_action_required"
FINISHED = ("committed", "stopped")


class Turn(NamedTuple):
    status: str = ""
    failure: str = ""
    attempts: int = 0
    """Host attempts in the journal. Each is recorded before the host starts."""
    host_runs: int = 0
    budget: int | None = None
    lasting: bool = False
    """The last host failure was not a transient one."""
    result: str = ""
    validated: bool = False
    committed: int = 0
    """How many of EFFECTS the providers hold."""
    checkpointed: int = 0
    """How many of those the journal knows of."""
    prepared: bool = False
    """The next effect may have been sent."""
    answer: str = ""
    """What was wrong with its provider's answer: there was "none", or an "invalid" or "unclear" one."""
    cadence: str = ""
    """How the scheduler last failed."""

    def effects(self) -> tuple[str, ...]:
        return EFFECTS if self.result == "terminal" else EFFECTS[:2]

    def spent_budget(self) -> bool:
        return self.budget is not None and self.host_runs >= self.budget


class Executor(NamedTuple):
    """A call that executes under a Turn's key. It is in the lane of the agent that its plan names."""

    agent: str
    turn: str
    actor: str

    @classmethod
    def of(cls, call: Action) -> Executor:
        agent = STRANGER if call.get("other") == "agent" else AGENTS[call["turn"]]
        return cls(agent, call["turn"], call.actor)


class State(NamedTuple):
    turns: tuple[Turn, ...] = (Turn(),) * len(AGENTS)
    running: frozenset[Executor] = frozenset()

    def turn(self, name: str) -> Turn:
        return self.turns[int(name[-1]) - 1]

    def put(self, name: str, turn: Turn) -> State:
        turns = tuple(turn if each == name else old for each, old in zip(AGENTS, self.turns, strict=True))
        return State(turns, self.running)

    def is_lane_taken(self, call: Action) -> bool:
        return any(each.agent == Executor.of(call).agent for each in self.running)

    def entered(self, call: Action) -> State:
        return State(self.turns, self.running | {Executor.of(call)})

    def released(self, call: Action) -> State:
        return State(self.turns, self.running - {Executor.of(call)})


def troubles(turn: Turn) -> Iterator[dict[str, str]]:
    """The ways for the world to misbehave that are worth trying on a Turn."""
    if turn.status in FINISHED:
        return
    if not turn.status:
        yield from ({"host": host} for host in (*MATERIAL, *STOPS, *BAD_HOSTS) if host != "progress")
        yield from ({"validator": way} for way in ("proves progress", *VERDICTS, *NO_VERDICTS))
        yield from ({"host": host, "spend": "refuses"} for host in MATERIAL if host != "progress")
        yield from ({effect: way} for effect in EFFECTS[:2] for way in TROUBLES)
        yield from ({"host": "completion", "writeback": way} for way in BAD_COMPLETIONS)
        yield from ({"host": "terminal", "closeout": way} for way in (*TROUBLES, *BAD_COMPLETIONS))
        yield from ({"scheduler": way} for way in ("pending", "raises"))
        yield from ({"host": host, "scheduler": "pending"} for host in ("terminal", "replan"))
        yield from ({"observer": "fails"}, {"observer": "fails", "scheduler": "pending"})
    elif not turn.result:
        if turn.host_runs < 3:
            yield from ({"host": host} for host in (*BUDGETS, "cancelled"))
    elif not turn.validated:
        yield from ({"validator": "asks for repair"}, {"validator": "raises"})
    elif turn.checkpointed < len(turn.effects()):
        yield from ({EFFECTS[turn.checkpointed]: way} for way in ("refuses", "loses its reply"))
        if turn.prepared:
            yield from ({"readback": way} for way in BAD_READBACKS)
            if turn.result in CONTINUATIONS:
                yield {"readback": "no completion"}
    else:
        yield from ({"scheduler": way} for way in ("pending", "fails"))
        if turn.cadence.endswith("observer"):
            yield {"observer": "works"}
