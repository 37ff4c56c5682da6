"""Holding what a plant returns to what its signature declares."""

import math
from collections.abc import Sequence

import numpy as np

from xilrl.errors import XilrlError
from xilrl.plants.plant import Values
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Action, Observation, RewardTerm


def checked(values: Values, declared: Sequence[Observation | Action | RewardTerm], kind: str) -> Floats:
    """`values` as an array, if there is one finite number for each of `declared`."""
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        array = np.empty((0, 0))
    if array.shape != (len(declared),):
        names = ", ".join(item.name for item in declared)
        raise XilrlError(f"expected a list with one number for each {kind} ({names:.300}), got {values!r:.200}")
    if not all(map(math.isfinite, array.tolist())):  # For a few values this is five times as fast as numpy.
        first = int(np.argmin(np.isfinite(array)))
        raise XilrlError(f"the {kind} '{declared[first].name}' is {array[first]}")
    return array
