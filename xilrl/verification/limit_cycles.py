"""Oscillations that the loop itself keeps up. One that a set point or a disturbance forces goes on in manual mode."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from xilrl.plants.plant import Plant, Step, Values
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job, Scenario
from xilrl.protocol.record import Floats, Record
from xilrl.protocol.signature import Signature
from xilrl.verification.margins import attempt
from xilrl.verification.oscillation import AMPLIFIED, Oscillation, movement, oscillations, trend
from xilrl.verification.scenarios import Model, Outcome

LEAST_PERIODS, LEAST_STEPS = 10, 50
"""Without a break. What ends sooner is a transient, or noise."""
LONG_SHARE, LARGE_SWING = 0.25, 0.1
"""A slow loop has no time for that. This share of the episode will do, with such a swing."""
_MOST_TESTS = 20
_PADDING = 16  # Of a spectrum, for a period between two of its lines.


class LimitCycle(Record):
    scenario: int
    action: str
    period_s: float
    swing: float
    """From peak to peak, as a share of the action's range."""
    start_s: float
    duration_s: float


class _Suspect(NamedTuple):
    job: Job
    episode: Episode
    found: Oscillation
    period: float
    swing: float

    @classmethod
    def of(cls, signature: Signature, job: Job, episode: Episode, found: Oscillation) -> Self:
        action, values = signature.actions[found.action], _stretch(episode, found)
        period = _PADDING * len(values) / int(_spectrum(values).argmax())
        swing = np.median(np.ptp(sliding_window_view(values, math.ceil(period)), axis=1)) / (action.high - action.low)
        return cls(job, episode, found, period, float(swing))

    @property
    def steps(self) -> int:
        return self.found.stop - self.found.start

    @property
    def lasts(self) -> bool:
        large = self.steps >= LONG_SHARE * self.job.max_steps and self.swing >= LARGE_SWING
        return large or self.steps >= max(LEAST_PERIODS * self.period, LEAST_STEPS)


def limit_cycles(model: Model, outcomes: Sequence[Outcome]) -> list[LimitCycle]:
    """The largest of each scenario, and the largest of those first."""
    signature, step_s, suspects = model.policy.signature, model.policy.signature.sample_time_s, []
    for job, episode in ((outcome.job, outcome.episode) for outcome in outcomes if outcome.episode):
        found = (_Suspect.of(signature, job, episode, one) for one in oscillations(signature, episode.applied))
        suspects += sorted((one for one in found if one.lasts), key=_larger)[:1]
    return [
        LimitCycle(
            scenario=suspect.job.scenario.seed,
            action=signature.actions[suspect.found.action].name,
            period_s=suspect.period * step_s,
            swing=suspect.swing,
            start_s=suspect.found.start * step_s,
            duration_s=suspect.steps * step_s,
        )
        for suspect in sorted(suspects, key=_larger)[:_MOST_TESTS]
        if not _goes_on_in_manual(model, suspect)
    ]


def _larger(suspect: _Suspect) -> float:
    return -suspect.swing * suspect.steps


def _goes_on_in_manual(model: Model, suspect: _Suspect) -> bool:
    """Whether the controller still asks for the oscillation while the plant gets the same actions without it."""
    job, episode, found, period, _ = suspect
    smooth = [
        values if action.discrete else trend(values, round(period)).clip(action.low, action.high)
        for action, values in zip(model.policy.signature.actions, episode.applied.T, strict=True)
    ]
    manual = _Manual(model.variants.plant(job.scenario.variation), np.column_stack(smooth), found.start)
    opened = attempt(model.drive, cast(Plant, manual), job.replace(max_steps=found.stop))
    if opened is None or opened.steps < found.stop:
        return False
    ours, theirs = (_spectrum(_stretch(one, found)) for one in (episode, opened))
    return bool(AMPLIFIED * theirs[ours.argmax()] > ours.max())


def _stretch(episode: Episode, found: Oscillation) -> Floats:
    return movement(episode.applied[found.start : found.stop, found.action], found.period)


def _spectrum(values: Floats) -> Floats:
    """From two periods in all on."""
    amplitudes = np.abs(np.fft.rfft(values * np.hanning(len(values)), _PADDING * len(values)))
    amplitudes[: 2 * _PADDING] = 0
    return amplitudes


class _Manual:
    """A plant that gets `actions` from step `start` on, whatever its controller asks for."""

    def __init__(self, plant: Plant, actions: Floats, start: int) -> None:
        self._plant, self._actions, self._start = plant, actions, start

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plant, name)

    def reset(self, scenario: Scenario) -> Values:
        self._step = -1
        return self._plant.reset(scenario)

    def step(self, action: Floats) -> Step:
        self._step += 1
        return self._plant.step(self._actions[self._step].copy() if self._step >= self._start else action)
