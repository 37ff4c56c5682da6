"""From measured signals to the network's inputs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xilrl.jit import entry_point, kernel
from xilrl.protocol.record import Floats, Floats32
from xilrl.protocol.signature import Signature

DIFFERENCE, CHANGE, POSITIVE = range(3)
_OPERATIONS = {"difference": DIFFERENCE, "change": CHANGE, "positive": POSITIVE}


class Inputs(NamedTuple):
    """A signature's observations as arrays. All indices count through `Signature.observations`."""

    measured: NDArray[np.int64]
    """The index of each measured signal."""
    derived: NDArray[np.int64]
    """A row for each derived signal: its index, the operation and the indices of two operands."""
    centre: Floats
    half_range: Floats


def plan_inputs(signature: Signature) -> Inputs:
    index = {signal.name: number for number, signal in enumerate(signature.observations)}
    derived = [
        (index[signal.name], _OPERATIONS[rule.operation], index[rule.of[0]], index[rule.of[-1]])
        for signal in signature.observations
        if (rule := signal.derived)
    ]
    low, high = np.array([signal.range for signal in signature.observations]).T
    return Inputs(
        measured=np.array([index[signal.name] for signal in signature.measured], np.int64),
        derived=np.array(derived, np.int64).reshape(-1, 4),
        centre=(high + low) / 2,
        half_range=(high - low) / 2,
    )


@kernel
def observe(inputs: Inputs, measured: Floats, previous: Floats, first: bool, observed: Floats) -> None:
    """Fill `observed` with all observations. `previous` holds those of the last step, unless `first`."""
    for column in range(len(inputs.measured)):
        observed[inputs.measured[column]] = measured[column]
    for row in range(len(inputs.derived)):
        target, operation = inputs.derived[row, 0], inputs.derived[row, 1]
        left, right = inputs.derived[row, 2], inputs.derived[row, 3]
        if operation == DIFFERENCE:
            observed[target] = observed[left] - observed[right]
        elif operation == CHANGE:
            observed[target] = 0.0 if first else observed[left] - previous[left]
        else:
            observed[target] = max(observed[left], 0.0)


@kernel
def scale(inputs: Inputs, observed: Floats, scaled: Floats32) -> None:
    for index in range(len(observed)):
        scaled[index] = (observed[index] - inputs.centre[index]) / inputs.half_range[index]


def network_inputs(signature: Signature, measured: Floats) -> Floats32:
    """What the network saw at each step of an episode with these measured observations."""
    width = len(signature.observations)
    scaled = np.empty((len(measured), width), np.float32)
    _scale_episode(plan_inputs(signature), measured, np.empty((2, width)), scaled)
    return scaled


@entry_point()
def _scale_episode(inputs: Inputs, measured: Floats, observed: Floats, scaled: Floats32) -> None:
    for step in range(len(measured)):
        observe(inputs, measured[step], observed[1 - step % 2], step == 0, observed[step % 2])
        scale(inputs, observed[step % 2], scaled[step])
