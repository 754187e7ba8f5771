"""Artifacts and their retention on the reference store."""

from aftercrash import Scenario
from aftercrash.adapters.reference import CALLS, adapter, readers
from aftercrash.adapters.reference.mutants.artifacts import MUTANTS
from aftercrash.api.scenario import BACKENDS, FAULTS
from aftercrash.model.runstore.artifacts import MEDIA_TYPES, Artifacts

scenario = Scenario(
    "reference.artifacts",
    Artifacts(patch_lifetime=600, report_lifetime=7200),
    adapter("artifacts", readers.artifacts, media_types=MEDIA_TYPES),
    about="Artifacts match their digests, and answer 'expired' once cleaned up.",
    backends=BACKENDS,
    faults=FAULTS,
    calls=CALLS,
    mutants=MUTANTS,
)
