"""Holding a plant to its interface, and what it returns to its signature."""

import math
from collections.abc import Sequence

import numpy as np

from xilrl.errors import XilrlError
from xilrl.plants.plant import Plant, Values
from xilrl.protocol.job import MAX_EPISODE_STEPS
from xilrl.protocol.record import HUGE, Floats
from xilrl.protocol.signals import Action, Observation, RewardTerm
from xilrl.protocol.signature import Signature


def declaration_problems(plant: Plant) -> list[str]:
    problems = []
    if not isinstance(getattr(plant, "signature", None), Signature):
        problems.append("the plant needs an attribute `signature` that is an xilrl.Signature")
    if type(plant.episode_steps) is not int or not 1 <= plant.episode_steps <= MAX_EPISODE_STEPS:
        problems.append(f"`episode_steps` must be an int from 1 to {MAX_EPISODE_STEPS}, not {plant.episode_steps!r}")
    return problems


def checked(values: Values, declared: Sequence[Observation | Action | RewardTerm], kind: str) -> Floats:
    """`values` as an array, if there is one number of a sane size for each of `declared`."""
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        array = np.empty((0, 0))
    if array.shape != (len(declared),):
        names = ", ".join(item.name for item in declared)
        raise XilrlError(f"expected a list with one number for each {kind} ({names:.300}), got {values!r:.200}")
    if not math.hypot(*array.tolist()) < HUGE:  # For a few values this is five times as fast as numpy.
        worst = int(np.abs(array).argmax())  # NaN counts as the largest.
        why = ", which is too large to compute with" * math.isfinite(array[worst])
        raise XilrlError(f"the {kind} '{declared[worst].name}' is {array[worst]:.4g}{why}")
    return array
