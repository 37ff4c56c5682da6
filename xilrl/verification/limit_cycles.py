"""Oscillations that the loop itself keeps up. One that a set point or a disturbance forces goes on in manual mode."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job
from xilrl.protocol.record import Floats, Record
from xilrl.protocol.signature import Signature
from xilrl.verification.manual_mode import in_manual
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
        action, values = signature.actions[found.action], episode.applied[found.start : found.stop, found.action]
        period = _PADDING * len(values) / int(_spectrum(episode, found).argmax())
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
    manual = in_manual(model.variants.plant(job.scenario.variation), np.column_stack(smooth), found.start)
    opened = attempt(model.drive, manual, job.replace(max_steps=found.stop))
    if opened is None or opened.steps < found.stop:
        return False
    ours, theirs = (_spectrum(one, found) for one in (episode, opened))
    return bool(AMPLIFIED * theirs[ours.argmax()] > ours.max())


def _spectrum(episode: Episode, found: Oscillation) -> Floats:
    """Of that action in that stretch, from two periods in all on."""
    values = movement(episode.applied[found.start : found.stop, found.action], found.period)
    amplitudes = np.abs(np.fft.rfft(values * np.hanning(len(values)), _PADDING * len(values)))
    amplitudes[: 2 * _PADDING] = 0
    return amplitudes
