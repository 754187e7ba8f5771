"""`Scenario` as users import it. The engine lies between the declaration and its machine, so the two meet here."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aftercrash.api import scenario

if TYPE_CHECKING:
    from aftercrash.pytest_support.machine import ScenarioMachine


class Scenario(scenario.Scenario):
    """Which model judges which adapter, under which faults, and how far."""

    def machine(self, backend: str | None = None) -> type[ScenarioMachine]:
        """A Hypothesis `RuleBasedStateMachine` whose rules drive the real target, on its first backend by default.

        Its `TestCase` runs under pytest. A subclass may add rules and invariants.
        """
        from aftercrash.pytest_support.machine import machine_for

        return machine_for(self, backend or self.backends[0])
