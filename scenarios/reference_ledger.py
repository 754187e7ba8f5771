"""The completion ledger on the reference store."""

from aftercrash import Scenario
from aftercrash.adapters.reference import adapter, readers
from aftercrash.model.ledger import Ledger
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
)
