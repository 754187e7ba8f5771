"""Drives a run of paid steps. The payment provider and the page are files in the outside world."""

from __future__ import annotations

from pathlib import Path

from aftercrash_reference.workflow import Plan, Workflow

from .driving import Reply, RunDriver, verb
from .shapes import CHARGES, TRACES, add_line, json_lines


class World:
    """A provider that charges every request, so that nothing hides a second one."""

    def __init__(self, folder: Path, provider: str = "answers") -> None:
        self._folder, self._provider = folder, provider

    def charge(self, key: str) -> None:
        if self._provider != "is down":
            add_line(self._folder / CHARGES, key)
        if self._provider != "answers":
            raise TimeoutError

    def was_charged(self, key: str) -> bool:
        if self._provider == "is down":
            raise TimeoutError
        return key in json_lines(self._folder / CHARGES)

    def observe(self) -> dict[str, int]:
        return {"page": [1, *json_lines(self._folder / "page.jsonl")][-1]}


class Driver(RunDriver):
    def _workflow(self, provider: str = "answers") -> Workflow:
        return Workflow(self.run, World(self.ctx.world, provider))

    def prepare(self) -> None:
        steps = self.ctx.options["steps"]
        plan = Plan(
            goal="pay for each step",
            constraints=["pay once"],
            facts=World(self.ctx.world).observe(),
            waits=[f"step {step + 1}" for step in range(steps)],
            budget=steps,
            versions={"agent": 1, "schema": 1},
        )
        self._workflow().start(plan)

    @verb
    def run_step(self, step: int, provider: str) -> Reply:
        return {"progress": self._workflow(provider).run_step(step)}

    @verb
    def checkpoint(self, id: str) -> Reply:
        self._workflow().checkpoint(id)
        return {"saved": id}

    @verb
    def resume(self, id: str, provider: str) -> Reply:
        plan = self._workflow(provider).resume(id, attempt=f"from {id}")
        return {"progress": plan.progress, "observed": plan.facts["page"]}

    @verb
    def finish(self) -> Reply:
        self._workflow().finish()
        return {}

    def retain(self) -> Reply:
        self._workflow().retain()
        return {}

    def change_page(self, to: int) -> Reply:
        add_line(self.ctx.world / "page.jsonl", to)
        return {}

    def lose_traces(self, how: str) -> Reply:
        if how == "dropped":
            (self.run.folder / TRACES).unlink(missing_ok=True)
        else:
            (self.run.folder / TRACES).write_bytes(b'\xff{"name": \n')
        return {}
