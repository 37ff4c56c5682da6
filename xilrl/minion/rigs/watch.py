"""What each of a rig's signals is watched for, and which of them are noisy enough to be found frozen."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self, TypeVar

import numpy as np

from xilrl.minion.rigs.safety import SensorGuard
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature

NOISE_SAMPLES = 30
_FALSE_ALARMS = 1e-8  # For each sample and signal.
_LEAST_LEVELS = 5  # A reading that only flickers between neighbours stands still once the true value moves a little.
_Entry = TypeVar("_Entry")


class Noise(NamedTuple):
    std: float
    frozen_after: int


class Watch(NamedTuple):
    """An entry for each column of a sample: the measured observations, then the plant's reward terms."""

    labels: list[str]
    low: Floats
    high: Floats
    below: Floats
    above: Floats
    """A missing trip limit is NaN, which no value is beyond."""
    frozen_after: Floats
    end_stops: Floats
    """Three rows of values at which a signal may stand still although it is noisy elsewhere."""

    @classmethod
    def of(cls, signature: Signature, guards: Mapping[str, SensorGuard], armed: Mapping[str, int]) -> Self:
        """`guards` are by label. `armed` has `frozen_after` for the observations whose noise has been measured."""
        limits = np.array([(g.low, g.high, g.trip_below, g.trip_above) for g in guards.values()], float)
        frozen_after = np.array([guard.frozen_after or np.inf for guard in guards.values()])
        end_stops = np.full((3, len(guards)), np.nan)
        for column, (signal, guard) in enumerate(zip(signature.measured, guards.values(), strict=False)):
            if guard.frozen_after is None and signal.name in armed:
                frozen_after[column], end_stops[:, column] = armed[signal.name], (0.0, *signal.range)
        low, high, below, above = limits.T
        return cls(list(guards), low, high, below, above, frozen_after, end_stops)

    @property
    def harmless(self) -> Floats:
        """A sample that passes."""
        return np.zeros(len(self.labels)).clip(np.fmax(self.low, self.below), np.fmin(self.high, self.above))

    @property
    def longest_wait(self) -> int:
        """The most repeats that it takes to find a frozen sensor out."""
        return int(self.frozen_after.max(initial=1, where=np.isfinite(self.frozen_after)))


def labelled(
    signature: Signature, observations: Mapping[str, _Entry], rewards: Mapping[str, _Entry]
) -> dict[str, _Entry]:
    """In the order of a sample's columns."""
    measured = {f"'{signal.name}'": observations[signal.name] for signal in signature.measured}
    return measured | {f"reward term '{term.name}'": rewards[term.name] for term in signature.plant_rewards}


def measure_noise(signature: Signature, samples: Floats) -> dict[str, Noise]:
    """Of the observations that are noisy throughout `samples`, during which nothing has explored."""
    found = {signal.name: _noise(values) for signal, values in zip(signature.measured, samples.T, strict=False)}
    return {name: noise for name, noise in found.items() if noise}


def _noise(values: Floats) -> Noise | None:
    if len(values) < NOISE_SAMPLES or len(np.unique(values)) < _LEAST_LEVELS:
        return None
    changes = np.diff(values)
    # White noise turns round at two samples of three, and a signal without noise hardly ever.
    turns = np.count_nonzero(changes[1:] * changes[:-1] < 0)
    # An upper bound: the commonest reading repeats 1.5 times as often as the rest, and 3 is the rule of three.
    repeat_chance = (1.5 * np.count_nonzero(changes == 0) + 3) / len(changes)
    if 3 * turns < len(changes) or repeat_chance > 0.5:
        return None
    return Noise(float(np.diff(changes).std()) / math.sqrt(6), math.ceil(math.log(_FALSE_ALARMS, repeat_chance)))
