"""A rollout in the twin: part of a recorded episode, driven again with another policy."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xilrl.jit import entry_point, kernel
from xilrl.learning.twin.features import describe
from xilrl.policies.controller import Controller, Decisions, act
from xilrl.policies.network import Network, forward
from xilrl.protocol.record import Floats, Floats32

GOES_ON = -1
_LARGEST_LOG = 20.0


class Model(NamedTuple):
    """All that was learned about the plant."""

    responses: NDArray[np.int64]
    """The columns of the observations that are no disturbances."""
    low: Floats
    high: Floats
    """What each observation has been seen to reach."""
    reward_heads: tuple[Network, ...]
    """Each gives asinh(cost / typical cost) for each fitted reward term, and then the logit of each way to end."""
    typical_cost: Floats
    least_cost: Floats
    uncertainty_penalty: float


class Rollout(NamedTuple):
    """A row for each step."""

    log: Floats
    """It starts as recorded, and the responses and actions are overwritten."""
    dynamics: Network
    """How each of the responses changes in a step."""
    residuals: Floats32
    """What the recorded responses did beyond the model."""
    cost_residuals: Floats32
    """The same for the costs, by reward head."""
    uniform_draws: Floats
    """They decide whether the episode ends."""
    costs: Floats
    penalties: Floats
    """What each cost counts more where the plant is not known."""


@kernel
def _respond(model: Model, rollout: Rollout, step: int, window: Floats) -> None:
    describe(window, len(model.low), rollout.dynamics.neurons)
    changes = forward(rollout.dynamics)
    for index, column in enumerate(model.responses):
        value = window[-2, column] + changes[index] + rollout.residuals[step, index]
        window[-1, column] = min(max(value, model.low[column]), model.high[column])


@kernel
def _price(model: Model, rollout: Rollout, step: int, window: Floats, sums: Floats) -> int:
    """Fill in the step's costs. Where the heads disagree the plant is not known, and that costs extra."""
    terms, count = len(model.typical_cost), len(model.reward_heads)
    sums[:] = 0
    for number in range(count):
        head = model.reward_heads[number]
        describe(window, len(model.low), head.neurons)
        outputs = forward(head)
        for index in range(len(outputs)):
            value = min(max(np.float64(outputs[index]), -_LARGEST_LOG), _LARGEST_LOG)
            if index < terms:
                value = math.sinh(value + rollout.cost_residuals[step, number, index]) * model.typical_cost[index]
                value = max(value, model.least_cost[index])
            else:
                value = 1 / (1 + math.exp(-value))
            sums[0, index] += value / count
            sums[1, index] += value * value / count
    for index in range(terms):
        disagreement = math.sqrt(max(sums[1, index] - sums[0, index] ** 2, 0.0))
        rollout.costs[step, index] = sums[0, index]
        rollout.penalties[step, index] = model.uncertainty_penalty * disagreement
    draw = rollout.uniform_draws[step]
    for index in range(terms, sums.shape[1]):
        draw -= sums[0, index]
        if draw < 0:
            return index - terms
    return GOES_ON


@entry_point("policies/*.py", "learning/twin/features.py")
def drive_again(
    model: Model, rollout: Rollout, controller: Controller, decisions: Decisions, sums: Floats
) -> tuple[int, int]:
    """Returns the steps taken, and `GOES_ON` or the number of the ending. `sums` is working memory.

    The residuals are replayed, so the recorded actions give the recorded episode exactly, and the model has to be
    right only about the difference that other actions make.
    """
    log, observations, steps = rollout.log, len(model.low), len(rollout.costs)
    history = len(log) - steps
    for step in range(steps):
        window = log[step : step + history + 1]
        act(controller, log[step + history - 1], decisions, step)
        for index in range(len(controller.action)):
            window[-2, observations + index] = controller.action[index]
        _respond(model, rollout, step, window)
        ending = _price(model, rollout, step, window, sums)
        if ending != GOES_ON:
            return step + 1, ending
    return steps, GOES_ON
