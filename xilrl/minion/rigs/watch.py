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
    """An entry for each column of a sample: the controller's measured inputs, then the plant's reward terms."""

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
        """`guards` are by label. `armed` has `frozen_after` where the noise has been measured, or 0 for none."""
        limits = np.array([(g.low, g.high, g.trip_below, g.trip_above) for g in guards.values()], float)
        frozen_after = np.array([guard.frozen_after or np.inf for guard in guards.values()])
        end_stops, approach = np.full((3, len(guards)), np.nan), np.zeros(len(guards))
        inputs = zip(signature.measured, sources(signature), guards.values(), strict=False)
        for column, (signal, source, guard) in enumerate(inputs):
            if guard.frozen_after is None and armed.get(source):
                least, most = (-np.inf, np.inf) if signal.low is None else signal.range
                frozen_after[column] = armed[source]
                # Unlike a sensor, a controller may jump into an end stop.
                approach[column] = _LARGEST_APPROACH * (most - least) if source == signal.name else np.inf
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


def sources(signature: Signature) -> list[str]:
    """For each measured input the name of the plant's observation, or of the action whose reference it is."""
    corrected = {action.base: action.name for action in signature.actions}
    return [corrected.get(signal.name, signal.name) for signal in signature.measured]


def references_in(signature: Signature, samples: Floats) -> Floats:
    """A column for each action. It is NaN for one that is not corrected."""
    columns = dict(zip(sources(signature), samples.T, strict=False))
    return np.column_stack([columns.get(action.name, np.full(len(samples), np.nan)) for action in signature.actions])


def labelled(signature: Signature, inputs: Mapping[str, _Entry], rewards: Mapping[str, _Entry]) -> dict[str, _Entry]:
    """In the order of a sample's columns. `inputs` are by their source."""
    actions = {action.name for action in signature.actions}
    measured = {"the reference of " * (name in actions) + f"'{name}'": inputs[name] for name in sources(signature)}
    return measured | {f"reward term '{term.name}'": rewards[term.name] for term in signature.plant_rewards}


def measure_noise(signature: Signature, samples: Floats) -> dict[str, Noise]:
    """By their source, of the inputs that are noisy throughout `samples`, during which nothing has explored."""
    found = {name: _noise(values) for name, values in zip(sources(signature), samples.T, strict=False)}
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
