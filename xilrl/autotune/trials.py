"""Comparing the trials of one job with and without a disturbance."""

import numpy as np
from numpy.typing import NDArray

from xilrl.autotune.errors import ControlError, Steps, find_errors
from xilrl.autotune.experiments import Trial, Trials
from xilrl.policies.inputs import all_observations
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature


def differences(signature: Signature, one: Trial, other: Trial) -> NDArray[np.bool_]:
    """For each instant that both have, which observations differ."""
    first, second = (all_observations(signature, trial.episode) for trial in (one, other))
    return np.not_equal(first[: len(second)], second[: len(first)])


def errors_in(
    signature: Signature, factors: Floats, calm: Trials, disturbed: Trials, *, repeats: bool = True
) -> list[ControlError]:
    """A set point is a signal that the disturbance has not moved. Where episodes do not repeat, any may be one."""
    moved = np.zeros(len(signature.observations), bool)
    for job in calm.keys() & disturbed.keys():
        moved |= differences(signature, calm[job], disturbed[job]).any(axis=0)
    tables = []
    for episode, _ in (
        *calm.values(),
        *disturbed.values(),
    ):  # Without the last step, which may hold a penalty or a prize.
        observed = all_observations(signature, episode)
        tables.append((observed[:-2], observed[1:-1], episode.applied[:-1], -episode.terms[:-1] * factors))
    steps = Steps(*map(np.concatenate, zip(*tables, strict=True)))
    return find_errors(signature, steps, np.flatnonzero(moved).tolist(), np.flatnonzero(~(moved & repeats)).tolist())
