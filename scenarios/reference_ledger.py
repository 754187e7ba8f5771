"""The completion ledger on the reference store."""

from aftercrash import Action, Scenario, Start
from aftercrash.adapters.reference import EFFORT, adapter, readers
from aftercrash.adapters.reference.mutants.ledger import MUTANTS
from aftercrash.model.ledger import EDGE, VERIFIED, Ledger
from aftercrash.scenario import BACKENDS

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
        Start(depth=(1, 1, 2)),
        Start(
            "a dependency on a task whose run failed",
            [Action("write_batch", labels=(EDGE, VERIFIED, "a failed run"))],
            depth=(0, 1, 2),
        ),
    ],
    effort=EFFORT,
    mutants=MUTANTS,
)
