"""Ranges for observations whose plant declares none."""

from collections.abc import Sequence

import numpy as np

from xilrl.policies.inputs import network_inputs
from xilrl.protocol.episode import Episode
from xilrl.protocol.signature import Signature

_STANDARD_DEVIATIONS = 3


def lacks_ranges(signature: Signature) -> bool:
    return any(signal.low is None for signal in signature.observations)


def with_measured_ranges(signature: Signature, episodes: Sequence[Episode]) -> Signature:
    # A signal without a range passes the scaling unchanged.
    seen = np.concatenate([network_inputs(signature, episode.observations) for episode in episodes]).astype(float)
    observations = []
    for signal, centre, spread in zip(signature.observations, seen.mean(axis=0), seen.std(axis=0), strict=True):
        half_range = _STANDARD_DEVIATIONS * spread if spread > 1e-6 * abs(centre) else max(abs(centre), 1.0)
        measured = signal.replace(low=centre - half_range, high=centre + half_range)
        observations.append(measured if signal.low is None else signal)
    return signature.replace(observations=observations)
