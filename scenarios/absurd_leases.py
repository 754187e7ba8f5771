"""Absurd's claims, checkpoints, sleeps and waits."""

from aftercrash import Mutant, Scenario
from aftercrash.adapters.absurd import adapter
from aftercrash.model.absurd.model import DurableTasks

scenario = Scenario(
    name="absurd.leases",
    about="claims, expiry, reclaim, checkpoints, and waits for events with time-outs",
    model=DurableTasks(),
    adapter=adapter,
    backends=("postgresql",),
    faults=("crash", "lost-response", "lease-expiry", "pause"),
    calls={"quick": 1500, "ci": 8000},
    unsupported=lambda subject: (
        "absurdctl has no schema before 0.3" if subject.release.release < (0, 3) else None
    ),
    not_qualified={"the asynchronous client": "only the synchronous one is driven"},
    mutants=(
        Mutant(
            "a saved step is run again",
            [
                (
                    "__init__.py",
                    "name(name)\n        state = self._lookup_checkpoint(checkpoint_name)",
                    "name(name)\n        state = _CHECKPOINT_NOT_FOUND",
                )
            ],
            breaks="a saved result is replayed and never made again",
        ),
        Mutant(
            "a sleep starts over each time that it is replayed",
            [
                (
                    "__init__.py",
                    "name(step_name)\n        state = self._lookup_checkpoint(checkpoint_name)",
                    "name(step_name)\n        state = _CHECKPOINT_NOT_FOUND",
                )
            ],
            breaks="a sleep that is over returns",
        ),
    ),
)
