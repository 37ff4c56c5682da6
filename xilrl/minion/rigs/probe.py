"""Finding each action's sign and delay: a policy that only jitters, and the fit of what followed."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from xilrl.protocol.policy import Layer, Policy, output_count
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature

LAGS = 7
_STANDARD_ERRORS = 4.0
_LEAST_SHARE = 0.15  # Of the strongest lag: below it, stiction and end stops can fake an effect.


class Response(NamedTuple):
    sign: int
    delay_steps: int
    """0 if the very next sample shows the action."""


def blank_policy(signature: Signature, hidden: Sequence[int]) -> Policy:
    widths = [len(signature.observations), *hidden, output_count(signature, learned_std=True)]
    layers = [Layer(weight=np.zeros((after, before)), bias=np.zeros(after)) for before, after in pairwise(widths)]
    return Policy(signature=signature, layers=tuple(layers), activation="tanh")


def resting_policy(signature: Signature, hidden: Sequence[int], rest: Floats, probes: Floats) -> Policy:
    """Holds the actions at `rest`, and explores around that by the standard deviations `probes`.

    A corrected action rests at the present controller's output instead.
    """
    blank = blank_policy(signature, hidden)
    bias = np.zeros(len(blank.layers[-1].bias))
    for action, head, at, probe in zip(signature.actions, blank.heads, rest, probes, strict=True):
        low, high = action.reach
        if action.discrete:
            distances = low + np.arange(head.levels) - np.floor(at + 0.5).clip(low, high)
            bias[head.first : head.first + head.levels] = -0.5 * (distances / probe) ** 2
            continue
        # At an end of the range, tanh leaves no room.
        share = 0.0 if action.base else np.clip(2 * (at - low) / (high - low) - 1, -0.9, 0.9)
        bias[head.first], bias[head.log_std] = np.arctanh(share), np.log(probe / ((high - low) / 2 * (1 - share**2)))
    return blank.replace(layers=(*blank.layers[:-1], blank.layers[-1].replace(bias=bias)))


def fit_response(applied: Floats, action: int, signal: Floats) -> Response | None:
    """The first lag at which column `action` of `applied` explains the change of `signal`, which has a row more.

    The first and not the strongest, because a slow actuator spreads its effect over several steps.
    """
    steps = len(applied)
    lagged = [applied[LAGS - 1 - lag : steps - lag] for lag in range(LAGS)]
    inputs = np.column_stack([*lagged, np.ones(steps - LAGS + 1)])
    change = np.diff(signal)[LAGS - 1 :]
    if (freedom := len(change) - inputs.shape[1]) < LAGS:
        return None
    inverse = np.linalg.pinv(inputs.T @ inputs)
    gains = inverse @ inputs.T @ change
    errors = np.sqrt(np.diag(inverse) * np.sum((change - inputs @ gains) ** 2) / freedom)
    gains, errors = (values[action : -1 : applied.shape[1]] for values in (gains, errors))
    clear = np.abs(gains) > np.maximum(_STANDARD_ERRORS * errors, _LEAST_SHARE * np.abs(gains).max())
    return Response(int(np.sign(gains[clear.argmax()])), int(clear.argmax())) if clear.any() else None
