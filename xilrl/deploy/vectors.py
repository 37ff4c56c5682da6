"""Inputs that show whether an export decides as the minion does."""

import numpy as np
from numpy.typing import NDArray

from xilrl.deploy.block import Flag
from xilrl.policies.coverage import IMPLAUSIBLE, Region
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
            if threshold is None or (column := columns.get(condition.signal)) is None:
                continue
            if abs(2 * threshold - low[column] - high[column]) < IMPLAUSIBLE * (high[column] - low[column]):
                at = _representable(np.array(threshold))
                around = np.nextafter(at, np.array([-np.inf, at, np.inf], np.float32))
                rows = random.integers(0, steps, max(steps // 16, 1))
                measured[rows, column] = np.resize(around, len(rows))
    return measured


def region_edges(region: Region) -> Floats32:
    """A column for each input: the middle of its region, the two ends, and the first values beyond all four limits."""
    ends, outwards = np.array(region, np.float32), np.array([[-np.inf], [np.inf]] * 2, np.float32)
    edges = np.vstack([ends[:2].mean(axis=0), ends[:2], np.nextafter(ends, outwards)])
    return np.where(edges == _representable(edges), edges, edges[0])


def expected_flags(region: Region, measured: Floats) -> NDArray[np.int64]:
    """What an export reports for these rows, unless its result is bad."""
    outside = np.where(region.outside(measured).any(axis=-1), Flag.OUTSIDE, 0)
    return np.where(region.implausible(measured).any(axis=-1), Flag.BAD_INPUT, outside)


def _representable(values: Floats) -> Floats32:
    # Some Gymnasium tasks declare the largest float as their range.
    return np.asarray(np.clip(values, -HUGE / 1e6, HUGE / 1e6), np.float32)
