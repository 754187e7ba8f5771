"""Absurd's claims, checkpoints, sleeps and waits."""

from aftercrash import Effort, Mutant, Scenario
from aftercrash.adapters.absurd import adapter
from aftercrash.model.durable_tasks import DurableTasks

scenario = Scenario(
    name="absurd.leases",
    about="claims, expiry, reclaim, checkpoints, and waits for events with time-outs",
    model=DurableTasks(),
    adapter=adapter,
    backends=("postgresql",),
    faults=("crash", "lost-response", "lease-expiry", "pause"),
    effort={"quick": Effort(witnesses=100, faulted=16, races=3, explore=80_000)},
    hold_at=("world/effects",),
    unsupported=lambda subject: (
        "absurdctl has no schema before 0.3" if subject.release.release < (0, 3) else None
    ),
    not_qualified={"the asynchronous client": "only the synchronous one is driven"},
    mutants=(
        Mutant(
            "a checkpoint does not extend the claim",
            [
                (
                    "__init__.py",
                    "self._claim_timeout,\n                ),\n            )\n        self._checkpoint_cache[checkpoint_name] = value\n\n    def",
                    "None,\n                ),\n            )\n\n    def",
                )
            ],
            breaks="an expired claim holds until it is taken over",
        ),
    ),
)
