"""Every bundled scenario, cut down to a few steps and one crash on its cheapest backend.

The bound is an amount of work and not a time, so a busy machine runs the same traces.
"""

from dataclasses import replace

from aftercrash import Effort
from aftercrash.project import catalog

LITTLE = Effort(witnesses=6, faulted=1, races=1, kills=0, traces=1, length=2, explore=200, images=2)


def shortened(scenario):
    """A scenario whose steps are costly names those that are to meet faults. The first of them is enough."""
    start = next((each for each in scenario.starts if each.faulted), scenario.starts[0])
    start = start._replace(depth=(0, 0, 0), raced=False, faulted=start.faulted[:1], plain=())
    effort = LITTLE._replace(witnesses=0, faulted=0) if start.faulted else LITTLE
    return replace(scenario, backends=scenario.backends[:1], starts=[start], effort={"quick": effort})


globals().update({source.name: shortened(catalog.load(source)) for source in catalog.bundled()})
