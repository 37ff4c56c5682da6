"""The values of each input that a policy has met, and the region beyond which it is not to be trusted."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from xilrl.protocol.episode import Episode
from xilrl.protocol.record import HUGE, Floats, Record
from xilrl.protocol.signals import Observation
from xilrl.protocol.signature import Signature

MARGIN = 0.25
"""How far the region reaches beyond what was met, as a share of that range. docs/export.md has the measurements."""
LEAST_WIDTH = 0.2
"""Of its declared range: what a signal that hardly moved counts as having covered, for the margin."""
BEYOND_AN_END = 0.05
"""Of its declared range. An end that was never crossed by more is likely a physical one, and the margin stops there."""
IMPLAUSIBLE = 10
"""A value this many widths beyond both its declared range and what was met is no measurement."""

_LONE = 3  # So few samples are no evidence. Episodes may come in pairs, with the same glitch.
_RARE_SHARE = 0.01


class Region(NamedTuple):
    """Each array has an element for each of `Signature.measured`. The ends belong to the region."""

    low: Floats
    high: Floats
    plausible_low: Floats
    plausible_high: Floats

    def outside(self, observations: Floats) -> NDArray[np.bool_]:
        """For rows of measured signals, such as `Episode.observations`: which cells lie outside the region."""
        return ~((self.low <= observations) & (observations <= self.high))

    def implausible(self, observations: Floats) -> NDArray[np.bool_]:
        """Which of those lie so far outside that an export takes them for a sensor's fault, and falls back."""
        return ~((self.plausible_low <= observations) & (observations <= self.plausible_high))


class Coverage(Record):
    met: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """The least and the largest value of each measured signal, by its name."""
    starts: dict[str, float] = Field(default_factory=dict)
    """Where each actuator stood as the latest episodes began: the median."""

    def including(self, signature: Signature, episodes: Iterable[Episode | None]) -> Self:
        """Where an episode failed, the policy has shown only that it cannot cope."""
        if not (counted := [episode for episode in episodes if episode and episode.ending != "failed"]):
            return self
        met, starts = dict(self.met), self.starts
        if present := [episode.present for episode in counted if episode.present is not None]:
            starts = dict(zip((action.name for action in signature.actions), np.median(present, axis=0), strict=True))
        columns = np.sort(np.concatenate([episode.observations for episode in counted]).T)
        for signal, values in zip(signature.measured, columns, strict=True):
            if len(sound := _without_glitches(signal, values)):
                least, most = met.get(signal.name, (np.inf, -np.inf))
                met[signal.name] = min(least, float(sound[0])), max(most, float(sound[-1]))
        return self.replace(met=met, starts=starts)

    def region(self, signature: Signature) -> Region:
        """The declared range stands in where nothing was recorded. Without either, every finite value is inside."""
        return Region(*np.array([self._limits(signal) for signal in signature.measured]).clip(-HUGE, HUGE).T)

    def _limits(self, signal: Observation) -> tuple[float, float, float, float]:
        if signal.low is None and signal.name not in self.met:
            return -HUGE, HUGE, -HUGE, HUGE
        (low, high), (least, most) = signal.range, self.met.get(signal.name, signal.range)
        margin = MARGIN * max(most - least, LEAST_WIDTH * (high - low))
        lower, upper, slack = least - margin, most + margin, BEYOND_AN_END * (high - low)
        if signal.name in self.met:
            lower = max(lower, min(least, low) - slack) if least >= low - slack else lower
            upper = min(upper, max(most, high) + slack) if most <= high + slack else upper
        return lower, upper, *_plausible(min(low, least), max(high, most))


def _plausible(low: float, high: float) -> tuple[float, float]:
    return low - IMPLAUSIBLE * (high - low), high + IMPLAUSIBLE * (high - low)


def _without_glitches(signal: Observation, rising: Floats) -> Floats:
    """Beyond the declared range a value needs company, and far beyond all others it needs to be common."""

    def ends(values: Floats, ignored: int) -> tuple[float, float]:
        ignored = min(ignored, (len(values) - 1) // 2)
        least, most = values[ignored], values[-1 - ignored]
        return (least, most) if signal.low is None else (min(least, signal.range[0]), max(most, signal.range[1]))

    def between(values: Floats, low: float, high: float) -> Floats:
        return values[(low <= values) & (values <= high)]

    if not len(rising := rising[np.abs(rising) < HUGE]):
        return rising
    rising = between(rising, *_plausible(*ends(rising, max(_LONE, int(_RARE_SHARE * len(rising))))))
    return between(rising, *ends(rising, _LONE))
