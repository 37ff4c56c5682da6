"""From white draws to the noise of an episode."""

import math

from xilrl.jit import entry_point
from xilrl.policies.exploration import LARGEST_NOISE
from xilrl.protocol.job import Exploration
from xilrl.protocol.record import Floats


def shaped(draws: Floats, exploration: Exploration) -> Floats:
    noise = smoothed(draws, exploration.smoothing) if exploration.smoothing else draws
    return -noise if exploration.mirrored else noise


@entry_point("policies/exploration.py")
def smoothed(draws: Floats, smoothing: float) -> Floats:
    """A first-order filter that keeps the variance. It starts from 0, so that the hand-over is smooth too."""
    filtered = math.sqrt(1 - smoothing**2) * draws
    for step in range(1, len(filtered)):
        for action in range(filtered.shape[1]):
            filtered[step, action] += smoothing * filtered[step - 1, action]
    return filtered.clip(-LARGEST_NOISE, LARGEST_NOISE)
