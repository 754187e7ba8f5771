"""A run of paid steps: its side-effect ledger, its checkpoints, and resuming from them."""

from __future__ import annotations

from typing import Literal, Protocol

from . import traces
from .records import Frozen, Refused
from .run import Run
from .storage import Json

CHECKPOINT_LIFETIME = 3600
LEDGER_LIFETIME = 86400
"""Both count seconds from the run's end."""


class World(Protocol):
    """The outside. `charge` and `was_charged` raise TimeoutError when the provider is silent."""

    def charge(self, key: str) -> None: ...
    def was_charged(self, key: str) -> bool: ...
    def observe(self) -> dict[str, int]: ...


class Plan(Frozen):
    goal: str
    constraints: list[str]
    progress: int = 0
    facts: dict[str, int]
    waits: list[str]
    """The idempotency keys of the steps that are still to run."""
    budget: int
    versions: dict[str, int]


class Checkpoint(Frozen):
    plan: Plan
    ledger: dict[str, Literal["pending", "confirmed"]]


class Workflow:
    def __init__(self, run: Run, world: World) -> None:
        self._run, self._storage, self._world = run, run.storage, world

    def start(self, plan: Plan) -> None:
        with self._storage.locked():
            self._run.record("run.started", {}, {"state": {"plan": plan.model_dump(), "attempt": "first"}})

    def run_step(self, step: int) -> int:
        """Pay for a step, once, and return the progress.

        The lock is held throughout, so no rival can charge between the question and the charge.
        """
        with self._storage.locked():
            state, plan, ledger = self._run.state(), self._plan(), self._ledger()
            if step <= plan.progress:
                return plan.progress
            if step > plan.progress + 1 or not plan.waits:
                raise Refused("out_of_order", f"step {step} does not follow step {plan.progress}")
            key, *waits = plan.waits
            if key not in ledger:
                self._run.record("effect.intended", {"key": key}, {"ledger": ledger | {key: "pending"}})
            if ledger.get(key) != "confirmed" and not self._was_charged(key):
                traces.span(self._run, key, state["attempt"], step)
                try:
                    self._world.charge(key)
                except TimeoutError as silence:
                    raise Refused("effect_unknown", f"{key} was sent and not answered") from silence
            state["plan"] |= {"progress": step, "waits": waits, "budget": plan.budget - 1}
            self._run.record(
                "step.completed", {"key": key}, {"state": state, "ledger": ledger | {key: "confirmed"}}
            )
            return step

    def checkpoint(self, id: str) -> None:
        with self._storage.locked():
            snapshot = Checkpoint(plan=self._plan(), ledger=self._ledger()).model_dump()
            saved = self._storage.get(f"checkpoint/{id}")
            if saved is None:
                self._run.record("checkpoint.saved", {"id": id}, {f"checkpoint/{id}": snapshot})
            elif saved != snapshot:
                raise Refused("conflict", f"checkpoint {id} holds another state")

    def resume(self, id: str, attempt: str) -> Plan:
        """Go back to a checkpoint's plan. The ledger never goes back: what was paid stays paid."""
        with self._storage.locked():
            saved = self._storage.get(f"checkpoint/{id}")
            if saved is None or "ended_at" in self._run.state():
                raise Refused("not_resumable", f"the run has ended, or checkpoint {id} is not kept")
            ledger = self._ledger()
            for key, status in ledger.items():
                if status == "pending" and self._was_charged(key):
                    ledger[key] = "confirmed"
            plan = Checkpoint(**saved).plan.model_copy(update={"facts": self._world.observe()})
            state = {"plan": plan.model_dump(), "attempt": attempt}
            self._run.record("run.resumed", {"id": id}, {"state": state, "ledger": ledger})
            return plan

    def finish(self) -> None:
        with self._storage.locked():
            state = self._run.state()
            if self._plan().waits:
                raise Refused("unfinished", "steps are still to run")
            if "ended_at" not in state:
                self._run.record("run.completed", {}, {"state": state | {"ended_at": self._run.clock()}})

    def retain(self) -> None:
        with self._storage.locked():
            if (ended_at := self._run.state().get("ended_at")) is None:
                return
            age = self._run.clock() - ended_at
            due = [*self._storage.under("checkpoint/")] if age >= CHECKPOINT_LIFETIME else []
            if age >= LEDGER_LIFETIME and self._ledger():
                due.append("ledger")
            if due:
                # This event explains the absence of what earlier ones point at.
                self._run.record("retention.applied", {"dropped": due}, dict.fromkeys(due))

    def _was_charged(self, key: str) -> bool:
        try:
            return self._world.was_charged(key)
        except TimeoutError as silence:
            raise Refused(
                "effect_unknown", f"the provider does not say whether {key} was charged"
            ) from silence

    def _plan(self) -> Plan:
        return Plan(**self._run.state()["plan"])

    def _ledger(self) -> Json:
        return dict(self._storage.get("ledger") or {})
