"""The state of a goal on which Turns run, and what a readback shows of it."""

from __future__ import annotations

from typing import Any, NamedTuple

from aftercrash import OneOf
from aftercrash.model.loopx.ownership import state as ownership_state
from aftercrash.model.loopx.settlement.state import MATERIAL, STOPS

PLENTY = 100
"""The goal's slots at full quota."""

TODO_FIELDS = ("status", "claim", "lease")
"""What is compared of a Todo. No document says which notes a Turn leaves on one."""


class Turn(NamedTuple):
    name: str
    agent: str
    status: str = "named"
    """named (by its caller, with no journal yet), open, stopped or committed."""
    todo: str = ""
    decided_on: Any = None
    """The goal's `State.outlook` when the Turn was admitted."""
    reworded: bool = False
    """Its Todo had been reworded already."""
    result: str | None = None
    """What the host said, once that is saved."""
    check: str | None = None
    """passed, failed, no verdict, or pending while one that did not pass is run again."""
    hosts: int = 0
    checks: int = 0
    finished: bool = False
    """It finished its Todo."""
    writebacks: int = 0
    spends: int = 0
    advised: bool = False
    gate: str = ""
    """What its last call stopped for."""


class State(NamedTuple):
    goal: ownership_state.State = ownership_state.State()
    soft: bool = False
    """The goal is in `soft_claim` mode, where a claim is enough and there are no leases."""
    slots: int = PLENTY
    reworded: frozenset[str] = frozenset()
    last: frozenset[str] = frozenset()
    """The Todos that declare no follow-up."""
    artifacts: tuple[tuple[str, str], ...] = ()
    """Whether each agent's artifact is right or wrong."""
    turns: tuple[Turn, ...] = ()
    lanes: frozenset[str] = frozenset()
    """The agents whose Turn is executing."""
    deaths: tuple[str | None, ...] = ()
    """Whose process each crash killed. None means everyone's."""

    def life(self, agent: str) -> int:
        """A call takes no step in a later life of its process."""
        return self.deaths.count(agent) + self.deaths.count(None)

    def turn(self, name: str) -> Turn | None:
        return next((turn for turn in self.turns if turn.name == name), None)

    def put(self, turn: Turn) -> State:
        return self._replace(turns=tuple(turn if old.name == turn.name else old for old in self.turns))

    def without_lane(self, agent: str) -> State:
        return self._replace(lanes=self.lanes - {agent})

    def artifact(self, agent: str) -> str | None:
        return dict(self.artifacts).get(agent)

    def with_artifact(self, agent: str, answer: str) -> State:
        return self._replace(artifacts=tuple(sorted((dict(self.artifacts) | {agent: answer}).items())))

    @property
    def has_quota(self) -> bool:
        return sum(turn.spends for turn in self.turns) < self.slots

    @property
    def settings(self) -> tuple[int, int]:
        """Changes whenever the registry does."""
        return self.slots, sum(turn.advised for turn in self.turns)

    @property
    def runs(self) -> int:
        return sum(turn.writebacks + turn.spends for turn in self.turns)

    @property
    def outlook(self) -> Any:
        """All that a decision can depend on."""
        return self.goal, self.soft, self.settings, self.runs


def show(state: State) -> dict[str, Any]:
    owned = ownership_state.show(state.goal)
    todos = {
        name: {field: todo[field] for field in TODO_FIELDS} | {"reworded": name in state.reworded}
        for name, todo in owned["todos"].items()
    }
    return {
        "todos": todos,
        "turns": {turn.name: _show_turn(turn) for turn in state.turns},
        "artifacts": dict(state.artifacts),
        "mode": "soft_claim" if state.soft else "hard_lease",
        "slots": state.slots,
        "damage": [],
    }


def _show_turn(turn: Turn) -> dict[str, Any]:
    return {
        "status": turn.status,
        "result": turn.result and (MATERIAL | STOPS | {"idle replan": MATERIAL["replan"]})[turn.result],
        "check": OneOf(None, "passed", "failed", "no verdict") if turn.check == "pending" else turn.check,
        "host runs": turn.hosts,
        "validator runs": turn.checks,
        "finished": turn.finished,
        "writebacks": turn.writebacks,
        "spends": turn.spends,
        "advised": turn.advised,
    }
