"""Finding oscillations that do not die out, and that another run of the same scenario does not have."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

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
_PERIOD_RATIO, _LONGEST_PERIOD = 1.2, 600  # The effort grows with the period.


class Oscillation(NamedTuple):
    """An unbroken stretch."""

    action: int
    period: int
    """In steps, and only roughly: one oscillation may be found with several."""
    start: int
    stop: int


def oscillations(signature: Signature, actions: Floats, baseline: Floats | None = None) -> Iterator[Oscillation]:
    """Both have a row for each step. A discrete action has no way to a value in between but to switch to and fro."""
    if baseline is not None:
        actions, baseline = actions[: len(baseline)], baseline[: len(actions)]
    for index, action in enumerate(signature.actions):
        size = action.high - action.low
        for period in () if action.discrete else _periods(len(actions)):
            length = max(PERIODS * period, LEAST_STEPS)
            moves = movement(actions[:, index] / size, period)
            if (each := _swings(moves, period)).max() < LEAST_SWING:
                continue
            swings = sliding_window_view(each, length - period + 1)
            floor = np.maximum(KEPT * swings.max(axis=1), LEAST_SWING)
            floor = np.maximum(floor, np.sqrt(8 * _PURITY * _moving_mean(moves**2, length).clip(0)))
            if baseline is not None:
                theirs = _swings(movement(baseline[:, index] / size, period), period)
                floor = np.maximum(floor, AMPLIFIED * _moving_mean(theirs, swings.shape[1]))
            lasts = swings.min(axis=1) >= floor
            for first, after in np.flatnonzero(np.diff(lasts, prepend=False, append=False)).reshape(-1, 2).tolist():
                yield Oscillation(index, period, first, after + length - 1)


def oscillating_steps(signature: Signature, actions: Floats, baseline: Floats | None = None) -> int:
    """In how many any action oscillates."""
    return len({step for one in oscillations(signature, actions, baseline) for step in range(one.start, one.stop)})


def trend(values: Floats, period: int) -> Floats:
    """What is left without an oscillation of this period."""
    return np.pad(_moving_mean(values, period), ((period - 1) // 2, period // 2), "edge")


def movement(values: Floats, period: int) -> Floats:
    return values - trend(values, period)


def _swings(moves: Floats, period: int) -> Floats:
    """From peak to peak, of the sine that fits each stretch of one period."""
    turned = moves * np.exp(2j * math.pi * np.arange(len(moves)) / period)
    return np.asarray(np.abs(_moving_mean(turned, period)) * (2 if period == 2 else 4))


def _moving_mean(values: Floats, length: int) -> Floats:
    sums = np.concatenate([[0], np.cumsum(values)])
    return np.asarray((sums[length:] - sums[:-length]) / length)


def _periods(steps: int) -> Iterator[int]:
    period = 2
    while max(PERIODS * period, LEAST_STEPS) <= steps and period <= _LONGEST_PERIOD:
        yield period
        period = max(period + 1, round(period * _PERIOD_RATIO))
