"""Inputs that show whether an export decides as the minion does."""

import numpy as np

from xilrl.protocol.record import HUGE, Floats, Floats32
from xilrl.protocol.signature import Signature

SCENE_STEPS = 8


def probing_inputs(signature: Signature, steps: int) -> Floats32:
    """One sequence of measured observations: slow drifts, range edges, values beyond, bounds' thresholds."""
    random = np.random.default_rng(0)
    low, high = np.array([signal.range for signal in signature.measured]).T
    shares = np.empty((steps, len(low)))
    for number, start in enumerate(range(0, steps, SCENE_STEPS)):
        scene = shares[start : start + SCENE_STEPS]
        if number % 4 == 1:
            scene[:] = random.integers(0, 2, scene.shape)
        elif number % 4 == 3:
            scene[:] = random.uniform(-0.5, 1.5, scene.shape)
        else:
            # Jumps drive derived changes far out of range, where a saturated network would hide errors.
            drift = 1e-4 if number % 8 == 6 else 1e-2
            scene[:] = random.uniform(0, 1, len(low)) + random.normal(0, drift, scene.shape).cumsum(axis=0)
    measured = _representable(low + shares * (high - low))

    columns = {signal.name: column for column, signal in enumerate(signature.measured)}
    for condition in (condition for bound in signature.bounds for condition in bound.when):
        for threshold in (condition.above, condition.below):
            if threshold is not None and condition.signal in columns:
                at = _representable(np.array(threshold))
                around = np.nextafter(at, np.array([-np.inf, at, np.inf], np.float32))
                rows = random.integers(0, steps, max(steps // 16, 1))
                measured[rows, columns[condition.signal]] = np.resize(around, len(rows))
    return measured


def _representable(values: Floats) -> Floats32:
    # Some Gymnasium tasks declare the largest float as their range.
    return np.asarray(np.clip(values, -HUGE / 1e6, HUGE / 1e6), np.float32)
