"""The noise that a policy explores with."""

import math
from collections.abc import Iterable

import numpy as np

from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature

RIG_SHARE = 0.05
"""Of an action's range: the most that exploration adds on a rig that sets no limit, as a standard deviation."""
SMOOTHING = 0.8
"""On a rig, the correlation of one step's noise with the next one's."""
LARGEST_NOISE = 3.0
"""On a rig, in standard deviations."""


def describe_exploration(signature: Signature, sizes: Iterable[float]) -> str:
    pairs = list(zip(signature.actions, sizes, strict=True))
    parts = [f"{size:.3g} {a.unit}".rstrip() + f" to {a.name!r}" for a, size in pairs if not a.discrete]
    sentences = [f"Exploration adds smooth noise with a standard deviation of at most {', '.join(parts)}."] * bool(
        parts
    )
    return " ".join([*sentences, *(_describe_discrete(a.name, size) for a, size in pairs if a.discrete)])


def _describe_discrete(name: str, size: float) -> str:
    """It takes another value only where its noise, times `size`, reaches a whole one."""
    if size * LARGEST_NOISE < 1:
        return (
            f"The discrete {name!r} is NOT explored. That takes a size of about 0.5, and the rig's `explore` and "
            f"what the run can afford leave {size:.3g}."
        )
    share = math.erfc(1 / size / math.sqrt(2))
    return f"The discrete {name!r} tries another value in at most {100 * share:.2g} % of the steps."


def white_noise(scenario: Scenario, steps: int, actions: int) -> Floats:
    """Standard normal draws, or zeros outside training."""
    if scenario.purpose != "train":
        return np.zeros((steps, actions))
    # A stream of its own, apart from the one that the plant draws from the same seed.
    return np.random.default_rng([scenario.seed, 1]).standard_normal((steps, actions))
