"""What a rig tolerates, in the words that rig files and plant classes share."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from xilrl.errors import suggest
from xilrl.policies.exploration import RIG_SHARE, SMOOTHING
from xilrl.protocol.record import HUGE, Floats, Settings
from xilrl.protocol.signature import WHOLE, Signature
from xilrl.protocol.timing import ActuatorLimits

_ROUNDING = 0.01  # Of an actuator's range: how far beyond it the present controller's output may read.
_Repeats = Annotated[int, Field(ge=1, le=1000)] | Literal[False] | None


def _fit_for_a_file(name: str) -> str:
    if not re.fullmatch(r"\w[\w .#+()-]{0,79}", name):
        raise ValueError(
            "it names a file, so begin with a letter or digit, and use up to 80 of those, spaces and _-.#+()"
        )
    return name


RigName = Annotated[str, AfterValidator(_fit_for_a_file)]


class SensorGuard(Settings):
    low: float = -HUGE
    high: float = HUGE
    """A value beyond these cannot be true."""
    trip_below: float | None = None
    trip_above: float | None = None
    """The envelope: a value beyond it may well be true, and is a failure."""
    frozen_after: _Repeats = None
    """A signal that repeats its value this often is frozen. Unset: as its noise suggests."""


class ReferenceGuard(Settings):
    """For what the present controller asks of an actuator."""

    low: float | None = None
    high: float | None = None
    """Unset: the actuator's. A value beyond these cannot be true."""
    frozen_after: _Repeats = None


class ActuatorGuard(Settings):
    """No command goes beyond `low`, `high` and `rate_limit`, and the signature may not allow more."""

    low: float
    high: float
    rate_limit: PositiveFloat | None = None
    fallback: float | None = None
    """Unset: the one that the signature states."""
    explore: NonNegativeFloat | None = None
    """The most that exploration may add, as a standard deviation."""
    reference: ReferenceGuard | None = None

    @property
    def reference_guard(self) -> SensorGuard:
        stated, slack = self.reference or ReferenceGuard(), _ROUNDING * (self.high - self.low)
        return SensorGuard(
            low=self.low - slack if stated.low is None else stated.low,
            high=self.high + slack if stated.high is None else stated.high,
            frozen_after=stated.frozen_after,
        )


def _absolute(folder: str) -> str:
    if not Path(folder).is_absolute():
        raise ValueError("give the whole path, or a copy of this file would start a new logbook and lift a lock-out")
    return folder


class Safety(Settings):
    allow_untrained: bool = False
    most_trips: PositiveInt = 3
    state_folder: Annotated[str, AfterValidator(_absolute)] | None = None


class ActionLimits(NamedTuple):
    """For each action, in the signature's unit."""

    low: Floats
    high: Floats
    largest_change: Floats
    fallback: Floats
    explore: Floats
    discrete: NDArray[np.bool_]
    """The range and the change of such an action are whole numbers."""
    smoothing: float = SMOOTHING

    @classmethod
    def of(cls, signature: Signature, guards: Mapping[str, ActuatorGuard]) -> Self:
        rows = []
        for action in signature.actions:
            guard = guards[action.name]
            largest_change = (guard.rate_limit or np.inf) * signature.sample_time_s
            fallback = action.rest if guard.fallback is None else guard.fallback
            explore = RIG_SHARE * (action.high - action.low) if guard.explore is None else guard.explore
            rows.append((guard.low, guard.high, largest_change, fallback, explore))
        low, high, largest_changes, fallbacks, most = np.array(rows).T
        discrete = np.array([action.discrete for action in signature.actions])
        whole = np.ceil(low), np.floor(high), np.floor(largest_changes + WHOLE)
        low, high, largest_changes = np.where(discrete, whole, (low, high, largest_changes))
        return cls(low, high, largest_changes, fallbacks, most, discrete)

    def rounded(self, actions: Floats) -> Floats:
        return np.where(self.discrete, np.floor(actions + 0.5), actions)

    def imposed(self, sample_time_s: float) -> tuple[ActuatorLimits, ...]:
        rates = (float(f"{change / sample_time_s:.12g}") if change < np.inf else None for change in self.largest_change)
        return tuple(
            ActuatorLimits(fallback=at, rate_limit=rate) for at, rate in zip(self.fallback.tolist(), rates, strict=True)
        )


def actuator_problems(signature: Signature, guards: Mapping[str, ActuatorGuard]) -> Iterator[str]:
    for action in (action for action in signature.actions if action.name in guards):
        guard, key, remedy = guards[action.name], f"actions.{action.name}", "narrow the signature and train with that"
        if action.low < guard.low or action.high > guard.high:
            yield f"{key}: the signature allows {action.low:g} to {action.high:g}, beyond low and high: {remedy}"
        if guard.rate_limit and not (action.rate_limit and action.rate_limit <= guard.rate_limit):
            yield f"{key}: the signature allows faster changes than rate_limit: {remedy}"
        if guard.fallback is None and action.fallback is None:
            yield f"{key}.fallback is missing: state the value at which this actuator is safe"
        elif guard.fallback is not None and not guard.low <= guard.fallback <= guard.high:
            yield f"{key}.fallback lies beyond low and high"
        elif action.discrete and (guard.fallback or 0) % 1:
            yield f"{key}.fallback must be a whole number, because the action is discrete"
        if guard.reference and guard.reference_guard.low >= guard.reference_guard.high:
            yield f"{key}.reference needs low < high"


def unknown_names(table: str, given: Mapping[str, object], known: list[str]) -> Iterator[str]:
    return (f"{table}.{name} is not in the signature: {suggest(name, known)}" for name in given if name not in known)
