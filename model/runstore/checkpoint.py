"""A run of paid steps, with checkpoints, a side-effect ledger, lossy traces and retention.

Each step makes one payment under the idempotency key "step N". The provider charges every request that it
gets, and can be asked whether a key was charged. A page in the outside world changes unannounced.

    run_step(step, provider)      ->  {"progress": N} or an error: "effect_unknown", "out_of_order"
    checkpoint(id)                ->  {"saved": id} or {"error": "conflict"}
    resume(id, provider)          ->  {"progress": N, "observed": page} or "effect_unknown", "not_resumable"
    finish()                      ->  {} or {"error": "unfinished"}
    retain()                      ->  {}; applies the retention policy
    change_page(to), lose_traces(how)   what the outside world does
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from aftercrash import Action, Eventually, Model, Outcome, Rule

SOURCE = "the run-store contract: Checkpoint"
PAID = Rule("a step's effect is in the ledger before it is sent, and confirmed after", SOURCE)
UNKNOWN = Rule("an effect whose outcome is unknown stays in the ledger and blocks the run", SOURCE)
RECONCILED = Rule("an effect that was sent but not recorded is reconciled, not charged again", SOURCE)
REDONE = Rule("a step that is redone after a resume charges nothing", SOURCE)
IN_ORDER = Rule("steps run in order, and a run ends only after them all", SOURCE)
COMPLETE = Rule("a checkpoint holds all that a resume needs", SOURCE)
IMMUTABLE = Rule("a checkpoint never changes", SOURCE)
RESTORED = Rule("a resume restores the checkpoint and keeps the ledger", SOURCE)
LOOKS_AGAIN = Rule("a resume looks at the outside world again", SOURCE)
NO_TRACES = Rule("losing the traces changes no recovery", "the run-store contract: Trace")
KEPT = Rule("retention keeps a run's checkpoints until it has ended and they are due", SOURCE)
LEDGER_LONGER = Rule("the side-effect ledger outlives the checkpoints", "the run-store contract: Retention")
OUTSIDE = Rule("the outside world leaves the store alone", SOURCE)

ANSWERS, GOES_SILENT, DOWN = "answers", "charges, then goes silent", "is down"
EFFECT_UNKNOWN = {"error": "effect_unknown"}


class Snapshot(NamedTuple):
    progress: int = 0
    observed: int = 1
    ledger: tuple[str, ...] = ()
    """For each step that has begun, "pending" or "confirmed"."""


class Run(NamedTuple):
    live: Snapshot = Snapshot()
    checkpoints: tuple[tuple[str, Snapshot], ...] = ()
    charged: int = 0
    """The provider has charged this many steps, once each."""
    page: int = 1
    traces_lost: bool = False
    ended_for: int | None = None
    """Seconds since the run ended."""

    def having(self, **parts: Any) -> Run:
        return self._replace(live=self.live._replace(**parts))

    def noting(self, step: int, status: str) -> Run:
        return self.having(ledger=(*self.live.ledger[: step - 1], status, *self.live.ledger[step:]))


@dataclass(frozen=True)
class Checkpoints(Model[Run]):
    checkpoint_lifetime: int
    ledger_lifetime: int
    """Both lifetimes are in seconds from the run's end."""
    steps: int = 2

    bounds = "2 workers, 2 checkpoints, one payment for each step"
    leaves_out = ("a provider that charges a request late", "fencing of an earlier attempt", "refunds")
    rules = (
        *(PAID, UNKNOWN, RECONCILED, REDONE, IN_ORDER, COMPLETE, IMMUTABLE),
        *(RESTORED, LOOKS_AGAIN, NO_TRACES, KEPT, LEDGER_LONGER),
    )
    always = {
        "the ledger knows of every charge": lambda s: (
            s.ended_for is not None or s.charged <= len(s.live.ledger)
        ),
        "no step counts before it is paid": lambda s: s.live.progress <= s.charged,
    }
    sometimes = {
        "a resume finds a charge that was never recorded": lambda t: (
            t.action.verb == "resume" and t.before.live.ledger != t.after.live.ledger
        ),
        "a resume goes back over a paid step": lambda t: t.after.live.progress < t.before.live.progress,
        "a run goes back, and redoes a step, with its traces lost": lambda t: (
            t.rule is REDONE and t.before.traces_lost
        ),
        "a resume restores progress with the traces lost": lambda t: (
            t.rule is RESTORED and t.before.traces_lost and t.after.live.progress > 0
        ),
        "checkpoints go while the ledger stays": lambda t: (
            bool(t.before.checkpoints and t.after.live.ledger) and not t.after.checkpoints
        ),
    }
    eventually = {
        "the run ends with each step charged once": Eventually(
            lambda s: s.ended_for is not None, assuming="the provider answers"
        )
    }

    def initial(self) -> Run:
        return Run()

    def actions(self, state: Run) -> Iterator[Action]:
        for provider in (ANSWERS, GOES_SILENT, DOWN):
            yield Action("run_step", step="the next", provider=provider)
        yield Action("run_step", "b", step="the next", provider=ANSWERS)
        yield from (Action("run_step", step=step, provider=ANSWERS) for step in (1, self.steps))
        for id in ("first", "second"):
            yield Action("checkpoint", id=id)
            yield Action("resume", "b", id=id, provider=ANSWERS)
        yield Action("resume", "b", id="first", provider=DOWN)
        yield Action("change_page", "b", to=2)
        yield from (Action("lose_traces", "b", how=how) for how in ("dropped", "corrupted"))
        yield Action("finish")
        yield Action("retain")

    def bind(self, state: Run, action: Action) -> Action | None:
        if action.get("step") != "the next":
            return action
        return action.but(step=state.live.progress + 1) if state.live.progress < self.steps else None

    def step(self, state: Run, request: Action) -> Iterator[Outcome[Run]]:
        match request.verb:
            case "run_step":
                yield _run_step(state, request)
            case "checkpoint":
                yield _checkpoint(state, request["id"])
            case "resume":
                yield _resume(state, request["id"], request["provider"])
            case "finish" if state.live.progress < self.steps:
                yield Outcome(state, {"error": "unfinished"}, IN_ORDER)
            case "finish":
                yield Outcome(state._replace(ended_for=state.ended_for or 0), {}, IN_ORDER)
            case "retain":
                yield self._retain(state)
            case "change_page":
                yield Outcome(state._replace(page=request["to"]), {}, OUTSIDE)
            case "lose_traces":
                yield Outcome(state._replace(traces_lost=True), {}, OUTSIDE)

    def _retain(self, state: Run) -> Outcome[Run]:
        if state.ended_for is None or state.ended_for < self.checkpoint_lifetime:
            return Outcome(state, {}, KEPT)
        ledger = state.live.ledger if state.ended_for < self.ledger_lifetime else ()
        return Outcome(state._replace(checkpoints=()).having(ledger=ledger), {}, LEDGER_LONGER)

    def view(self, state: Run) -> Any:
        return {
            "state": self._shown(state.live),
            "ended": state.ended_for is not None,
            "checkpoints": {id: self._shown(snapshot) for id, snapshot in state.checkpoints},
            "charges": {f"step {step}": 1 for step in range(1, state.charged + 1)},
            "spans with wrong ids": 0,
        }

    def _shown(self, snapshot: Snapshot) -> dict[str, Any]:
        return {
            "goal": "pay for each step",
            "constraints": ["pay once"],
            "progress": snapshot.progress,
            "facts": {"page": snapshot.observed},
            "waits": [f"step {step + 1}" for step in range(snapshot.progress, self.steps)],
            "budget": self.steps - snapshot.progress,
            "versions": {"agent": 1, "schema": 1},
            "ledger": {f"step {step}": status for step, status in enumerate(snapshot.ledger, 1)},
        }

    def deadlines(self, state: Run) -> Mapping[str, int]:
        if state.ended_for is None:
            return {}
        lifetimes = {"the checkpoints": self.checkpoint_lifetime, "the ledger": self.ledger_lifetime}
        return {name: due - state.ended_for for name, due in lifetimes.items() if due > state.ended_for}

    def elapse(self, state: Run, seconds: int) -> Run:
        if state.ended_for is None:
            return state
        return state._replace(ended_for=min(state.ended_for + seconds, self.ledger_lifetime))

    def recover(self, state: Run) -> Action | None:
        if state.live.progress < self.steps:
            return Action("run_step", step=state.live.progress + 1, provider=ANSWERS)
        return Action("finish") if state.ended_for is None else None


def _run_step(state: Run, request: Action) -> Outcome[Run]:
    """Three atomic steps: note the intent, charge, confirm. A retry joins in where the last try stopped."""
    step, provider, live = request["step"], request["provider"], state.live
    if step <= live.progress:
        return Outcome(state, {"progress": live.progress}, IN_ORDER)
    if step > live.progress + 1:
        return Outcome(state, {"error": "out_of_order"}, IN_ORDER)
    if step > len(live.ledger):
        return Outcome(state.noting(step, "pending"), rule=PAID, then=request)
    if live.ledger[step - 1] == "confirmed":
        return Outcome(state.having(progress=step), {"progress": step}, REDONE)
    if provider == DOWN or (provider == GOES_SILENT and request.get("sent")):
        return Outcome(state, EFFECT_UNKNOWN, UNKNOWN)
    if state.charged < step:
        return Outcome(state._replace(charged=step), rule=PAID, then=request.but(sent=True))
    rule = PAID if request.get("sent") else _unless_traces_lost(state, RECONCILED)
    return Outcome(state.noting(step, "confirmed").having(progress=step), {"progress": step}, rule)


def _checkpoint(state: Run, id: str) -> Outcome[Run]:
    saved = dict(state.checkpoints)
    if id in saved:
        return Outcome(state, {"saved": id} if saved[id] == state.live else {"error": "conflict"}, IMMUTABLE)
    checkpoints = tuple(sorted((*state.checkpoints, (id, state.live))))
    return Outcome(state._replace(checkpoints=checkpoints), {"saved": id}, COMPLETE)


def _resume(state: Run, id: str, provider: str) -> Outcome[Run]:
    snapshot = dict(state.checkpoints).get(id)
    if snapshot is None or state.ended_for is not None:
        return Outcome(state, {"error": "not_resumable"}, IN_ORDER)
    if provider == DOWN and "pending" in state.live.ledger:
        return Outcome(state, EFFECT_UNKNOWN, UNKNOWN)
    ledger = ("confirmed",) * state.charged + state.live.ledger[state.charged :]
    if ledger != state.live.ledger:
        rule = _unless_traces_lost(state, RECONCILED)
    else:
        rule = LOOKS_AGAIN if snapshot.observed != state.page else RESTORED
    after = state._replace(live=Snapshot(snapshot.progress, state.page, ledger))
    return Outcome(after, {"progress": snapshot.progress, "observed": state.page}, rule)


def _unless_traces_lost(state: Run, rule: Rule) -> Rule:
    """The outcome is the same either way. A rule of its own makes the search try both."""
    return NO_TRACES if state.traces_lost else rule
