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
_LEAST_LEVELS = 6  # Rounding alone gives the second differences of a smooth signal up to five.
_SINGLE_PRECISION = 2**-22
_LARGEST_APPROACH = 0.25  # Of a signal's range. One that lands on an end stop from further away has died.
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
    approach: Floats
    """From how far it may have come there in one sample."""

    @classmethod
    def of(cls, signature: Signature, guards: Mapping[str, SensorGuard], armed: Mapping[str, int]) -> Self:
        """`guards` are by label. `armed` has `frozen_after` for the observations whose noise has been measured."""
        limits = np.array([(g.low, g.high, g.trip_below, g.trip_above) for g in guards.values()], float)
        frozen_after = np.array([guard.frozen_after or np.inf for guard in guards.values()])
        end_stops, approach = np.full((3, len(guards)), np.nan), np.zeros(len(guards))
        for column, (signal, guard) in enumerate(zip(signature.measured, guards.values(), strict=False)):
            if guard.frozen_after is None and signal.name in armed:
                least, most = (-np.inf, np.inf) if signal.low is None else signal.range
                frozen_after[column], approach[column] = armed[signal.name], _LARGEST_APPROACH * (most - least)
                end_stops[:, column] = 0.0 if least <= 0 <= most else np.nan, least, most
        low, high, below, above = limits.T
        return cls(list(guards), low, high, below, above, frozen_after, end_stops, approach)

    def unwatched(self, signature: Signature) -> tuple[str, ...]:
        """The observations that are not found out if they freeze."""
        return tuple(
            s.name for s, repeats in zip(signature.measured, self.frozen_after, strict=False) if repeats == np.inf
        )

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
    if len(values) < NOISE_SAMPLES:
        return None
    roughness = np.diff(values, 2)  # A drift does not show in it.
    roughness -= np.median(roughness)
    std, rounding = float(roughness.std()) / math.sqrt(6), _SINGLE_PRECISION * float(np.abs(values).max())
    steps = np.diff(np.sort(roughness))
    steps = steps[steps > rounding]
    # With white noise it changes its sign at three samples of four, and without noise hardly ever.
    turns = np.count_nonzero(roughness[1:] * roughness[:-1] < 0)
    if len(steps) + 1 < _LEAST_LEVELS or 2.5 * turns < len(roughness):
        return None
    # How often the commonest reading would repeat without the drift, or has done. 3 is the rule of three.
    repeats = max(
        steps.min() / (std * math.sqrt(2 * math.pi)) * len(values), 1.5 * np.count_nonzero(np.diff(values) == 0)
    )
    repeat_chance = (repeats + 3) / len(values)
    return Noise(std, math.ceil(math.log(_FALSE_ALARMS, repeat_chance))) if repeat_chance <= 0.5 else None
