"""Where a controller finds a simulated plant's actuators."""

import numpy as np

from xilrl.plants.plant import Plant
from xilrl.plants.values import checked
from xilrl.protocol.record import Floats


def present_action(plant: Plant, reference: Floats | None = None) -> Floats:
    """After a reset. A plant that does not tell is at its fallback or, if it has rate limits, under its reference.

    `reference` is that controller's first action, where it has been asked already: asking twice may wind it up.
    """
    actions = plant.signature.actions
    if (told := plant.readback()) is not None:
        return checked(told, actions, "readback").copy()
    if plant.has_reference and any(action.rate_limit for action in actions):
        wanted = checked(plant.reference(), actions, "action") if reference is None else reference
        return np.clip(wanted, [action.low for action in actions], [action.high for action in actions])
    return np.array([action.rest for action in actions])
