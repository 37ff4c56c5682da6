"""Ranges for observations whose plant declares none."""

import logging
from collections.abc import Sequence

import numpy as np

from xilrl.learning.outliers import observation_outliers
from xilrl.learning.screening import Finding, observation_too_large, scaled_inputs
from xilrl.protocol.episode import Episode
from xilrl.protocol.record import HUGE
from xilrl.protocol.signals import Observation
from xilrl.protocol.signature import Signature

log = logging.getLogger(__name__)

_STANDARD_DEVIATIONS = 3
_LARGEST_PULSE = 1000


def lacks_ranges(signature: Signature) -> bool:
    return any(signal.low is None for signal in signature.observations)


def with_measured_ranges(signature: Signature, episodes: Sequence[Episode]) -> Signature:
    # A signal without a range passes the scaling unchanged.
    seen = scaled_inputs(episodes, signature)
    middle = np.median(seen, axis=0)
    # The pulses of a signal that mostly rests are no outliers, though nothing else tells their size.
    rests = np.quantile(np.abs(seen - middle), 0.9, axis=0) == 0
    far = observation_outliers(seen - middle, rests * _LARGEST_PULSE * np.maximum(np.abs(middle), 1))
    for signal, values, rows in zip(signature.observations, seen.T, far.T, strict=True):
        if signal.low is None and (peak := np.abs(values[~rows]).max()) >= HUGE:
            raise observation_too_large(signal, peak)
        if signal.low is None and rows.any():
            name, worst = f"the observation '{signal.name}'", values[np.abs(values).argmax()]
            log.warning("Cycle 0: %s.", Finding(name, worst, rows.sum(), "Its range is measured without such a step"))
    seen = np.where(far, middle, seen)
    observations = [
        _ranged(signal, centre, spread) if signal.low is None else signal
        for signal, centre, spread in zip(signature.observations, seen.mean(axis=0), seen.std(axis=0), strict=True)
    ]
    return signature.replace(observations=observations)


def _ranged(signal: Observation, centre: float, spread: float) -> Observation:
    half_range = _STANDARD_DEVIATIONS * spread if spread > 1e-6 * abs(centre) else max(abs(centre), 1.0)
    return signal.replace(low=centre - half_range, high=centre + half_range)
