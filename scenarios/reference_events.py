"""The event stream, catch-up and the outbox on the reference store."""

from aftercrash import Scenario
from aftercrash.adapters.reference import CALLS, adapter, readers
from aftercrash.adapters.reference.mutants.events import MUTANTS
from aftercrash.api.scenario import BACKENDS
from aftercrash.model.runstore.events import Events

scenario = Scenario(
    "reference.events",
    Events(),
    adapter("events", readers.events, supplies=["the outbox's consumer, as a file of delivered ids"]),
    about="Events commit with their state, never change, and reach a consumer.",
    backends=BACKENDS,
    faults=("crash", "lost-response", "pause", "io-error", "power-loss"),
    calls=CALLS,
    mutants=MUTANTS,
)
