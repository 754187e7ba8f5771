"""Checkpoints, side effects, traces and their retention on the reference store."""

from aftercrash import Scenario
from aftercrash.adapters.reference import CALLS, adapter, readers
from aftercrash.adapters.reference.mutants.checkpoint import MUTANTS
from aftercrash.api.scenario import BACKENDS, FAULTS
from aftercrash.model.runstore.checkpoint import Checkpoints

model = Checkpoints(checkpoint_lifetime=3600, ledger_lifetime=86400)

scenario = Scenario(
    "reference.checkpoint",
    model,
    adapter(
        "checkpoint",
        readers.checkpoint,
        supplies=["a payment provider and a web page, as files"],
        steps=model.steps,
    ),
    about="A run resumes from its checkpoints, and never pays twice.",
    backends=BACKENDS,
    faults=FAULTS,
    calls=CALLS,
    mutants=MUTANTS,
)
