"""What the models that go past settlement share: each trace ends with a look at what a person is shown."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Protocol, Self, TypeVar

from aftercrash import Action, Model, Outcome, Rule
from aftercrash.model.loopx.settlement.rules import RECOVERY_RFC

LOOK = Action("look")
OK, REFUSED = {"ok": True}, {"ok": False}


class Seen(Hashable, Protocol):
    @property
    def sight(self) -> str:
        """Empty at first, "crashed" once a process has died, and "seen" after the last look."""

    def _replace(self, *, sight: str) -> Self: ...


S = TypeVar("S", bound=Seen)


class Shown(Model[S]):
    """A model with a method `_verb` for each verb. `_shown` says what a look must find."""

    def step(self, state: S, request: Action) -> list[Outcome[S]]:
        outcomes: list[Outcome[S]] = getattr(self, f"_{request.verb}")(state, request)
        return outcomes

    def crashed(self, state: S, actor: str | None) -> S:
        return state._replace(sight="crashed")

    def last_look(self, state: S) -> Action | None:
        """The end of a fair schedule. Servers are costly to start, so with no crash it asks the CLI alone."""
        return None if state.sight == "seen" else LOOK.but(last=True, servers=state.sight == "crashed")

    def _look(self, state: S, request: Action) -> list[Outcome[S]]:
        reply, rule = self._shown(state)
        reply = reply if request.get("servers", True) else {"cli": reply["cli"]}
        return [Outcome(state._replace(sight="seen") if request.get("last") else state, reply, rule)]

    def _shown(self, state: S) -> tuple[dict[str, Any], Rule]:
        raise NotImplementedError


def shown(what: str) -> Rule:
    return Rule(f"a person is shown {what}", RECOVERY_RFC, claim="user-visible continuity")


def surfaces(
    statuses: Iterable[tuple[str, str]], run: Any, resume: Any = None, ask: Sequence[str] = (), **app: Any
) -> dict[str, Any]:
    """A look at a goal: its unfinished Todos, the agent's next action, and what the user is asked."""
    unfinished = sorted(f"{name}: {status}" for name, status in statuses if status != "done")
    decision = {"run": run, "resume": resume, "ask": sorted(ask), "needs the user": bool(ask)}
    return {
        "cli": decision | {"unfinished": unfinished},
        "mcp": decision,
        "app": {"unfinished": unfinished, **app},
    }
