"""The completion ledger on the reference store."""

from aftercrash import Action, Scenario, Start
from aftercrash.adapters.reference import CALLS, adapter, readers
from aftercrash.adapters.reference.mutants.ledger import MUTANTS
from aftercrash.api.scenario import BACKENDS
from aftercrash.model.runstore.ledger import EDGE, VERIFIED, Ledger

model = Ledger()

scenario = Scenario(
    "reference.ledger",
    model,
    adapter(
        "ledger",
        readers.ledger,
        supplies=["a wrapped completion from before the ban, written below both write paths"],
        history=model.initial(),
    ),
    about="Completions enter only under their own type, and readers share one logical view.",
    backends=BACKENDS,
    faults=("crash", "lost-response", "pause", "io-error", "power-loss"),
    starts=[
        Start(),
        Start(
            "a dependency on a task whose run failed",
            [Action("write_batch", labels=(EDGE, VERIFIED, "a failed run"))],
        ),
        Start(
            "wrappers that are still allowed",
            [Action("write_batch", labels=(f"wrapped {VERIFIED}", f"wrapped {EDGE}", "a wrapped text"))],
        ),
    ],
    calls=CALLS,
    mutants=MUTANTS,
)
