"""The completion ledger on the reference store."""

from aftercrash import Action, Scenario, Start
from aftercrash.adapters.reference import EFFORT, adapter, readers
from aftercrash.adapters.reference.mutants.ledger import MUTANTS
from aftercrash.api.scenario import BACKENDS
from aftercrash.model.runstore.ledger import EDGE, RUN, VERIFIED, Ledger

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
        Start(depth=(0, 1, 2), plain=list(model.actions(model.initial()))),
        Start(
            "a dependency on a task whose run failed",
            [Action("write_batch", labels=(EDGE, VERIFIED, "a failed run"))],
            depth=(0, 0, 2),
        ),
        Start(
            "wrappers that are still allowed",
            [Action("write_batch", labels=(f"wrapped {VERIFIED}", f"wrapped {EDGE}", "a wrapped text"))],
            depth=(0, 0, 2),
            plain=[Action("read_logical"), Action("project"), Action("write", labels=(RUN,))],
        ),
    ],
    effort=EFFORT,
    mutants=MUTANTS,
)
