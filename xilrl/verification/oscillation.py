"""Finding oscillations that do not die out, and that another run of the same scenario does not have."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature

PERIODS, LEAST_STEPS = 3, 20
"""How long an oscillation has to last."""
KEPT = 0.6
"""Of its largest amplitude, throughout that time. Over three periods, a damping ratio above 0.04 keeps less."""
LEAST_SWING = 0.02
"""From peak to peak, as a share of the action's range."""
AMPLIFIED = 3.0
"""Times what the other run has at the same period and time."""

_PURITY = 0.4  # Of the movement's variance, the sine explains this much. A few steps in a set point do not.
_PERIOD_RATIO = 1.2


class Oscillation(NamedTuple):
    action: int
    period: float
    """In steps."""
    swing: float
    """From peak to peak, as a share of the action's range."""
    start: int
    stop: int


class Oscillations(NamedTuple):
    steps: NDArray[np.bool_]
    """In which any action oscillates."""
    largest: Oscillation | None


def oscillations(signature: Signature, actions: Floats, baseline: Floats | None = None) -> Oscillations:
    """Both have a row for each step. A discrete action has no way to a value in between but to switch to and fro."""
    if baseline is not None:
        actions, baseline = actions[: len(baseline)], baseline[: len(actions)]
    steps, found = np.zeros(len(actions), bool), []
    for index, action in enumerate(signature.actions):
        size = action.high - action.low
        for period in () if action.discrete else _periods(len(actions)):
            length = max(PERIODS * period, LEAST_STEPS)
            movement = _movement(actions[:, index] / size, period)
            swings = sliding_window_view(_swings(movement, period), length - period + 1)
            floor = np.maximum(KEPT * swings.max(axis=1), LEAST_SWING)
            floor = np.maximum(floor, np.sqrt(8 * _PURITY * _moving_mean(movement**2, length).clip(0)))
            if baseline is not None:
                theirs = _swings(_movement(baseline[:, index] / size, period), period)
                floor = np.maximum(floor, AMPLIFIED * _moving_mean(theirs, swings.shape[1]))
            least = swings.min(axis=1)
            if (lasts := least >= floor).any():
                steps |= np.convolve(lasts, np.ones(length)) > 0
                start = int((least * lasts).argmax())
                found.append(_measured(index, actions[start : start + length, index] / size, start))
    return Oscillations(steps, max(found, key=lambda one: one.swing, default=None))


def trend(values: Floats, period: int) -> Floats:
    """What is left without an oscillation of this period."""
    return np.pad(_moving_mean(values, period), ((period - 1) // 2, period // 2), "edge")


def _measured(action: int, values: Floats, start: int) -> Oscillation:
    """The search knows only a few periods, and its sines may fit a neighbour's too."""
    time = np.arange(len(values))
    values = values - np.polyval(np.polyfit(time, values, 1), time)
    spectrum = np.abs(np.fft.rfft(values, points := 16 * len(values)))[32:]  # From two periods in all.
    period = points / (32 + int(spectrum.argmax()))
    swing = np.median(np.ptp(sliding_window_view(values, math.ceil(period)), axis=1))
    return Oscillation(action, period, float(swing), start, start + len(values))


def _movement(values: Floats, period: int) -> Floats:
    return values - trend(values, period)


def _swings(movement: Floats, period: int) -> Floats:
    """From peak to peak, of the sine that fits each stretch of one period."""
    turned = movement * np.exp(2j * math.pi * np.arange(len(movement)) / period)
    return np.asarray(np.abs(_moving_mean(turned, period)) * (2 if period == 2 else 4))


def _moving_mean(values: Floats, length: int) -> Floats:
    sums = np.concatenate([[0], np.cumsum(values)])
    return np.asarray((sums[length:] - sums[:-length]) / length)


def _periods(steps: int) -> Iterator[int]:
    period = 2
    while max(PERIODS * period, LEAST_STEPS) <= steps:
        yield period
        period = max(period + 1, round(period * _PERIOD_RATIO))
