"""Compare-and-swap on the reference store."""

from aftercrash import Scenario
from aftercrash.adapters.reference import CALLS, adapter, readers
from aftercrash.adapters.reference.mutants.state import MUTANTS
from aftercrash.api.scenario import BACKENDS
from aftercrash.model.runstore.state import RunState

scenario = Scenario(
    "reference.state",
    RunState(),
    adapter("state", readers.state),
    about="A run's state changes only by compare-and-swap.",
    backends=BACKENDS,
    faults=("crash", "lost-response", "pause", "io-error", "power-loss"),
    calls=CALLS,
    mutants=MUTANTS,
)
