"""Every bundled scenario, cut down to a few steps and one of each fault on its cheapest backend.

The bound is an amount of work and not a time, so a busy machine runs the same traces.
"""

import copy
from dataclasses import replace

from aftercrash.project import catalog


def shortened(scenario):
    def model(subject):
        # The witnesses of these would be run whatever they cost.
        brief = copy.copy(scenario.model_for(subject))
        object.__setattr__(brief, "__class__", type("Brief", (type(brief),), {"sometimes": {}}))
        vars(brief).pop("sometimes", None)
        return brief

    return replace(
        scenario, model=model, backends=scenario.backends[:1], starts=scenario.starts[:1], calls={"quick": 8}
    )


globals().update({source.name: shortened(catalog.load(source)) for source in catalog.bundled()})
