"""The limits that every action passes on its way to the plant."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xilrl.jit import kernel
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import WHOLE, Signature

_BOUND = np.dtype([("action", "i8"), ("upper", "?"), ("offset", "f8"), ("end", "i8")], align=True)
_OPERAND = np.dtype([("signal", "i8"), ("gain", "f8"), ("above", "f8"), ("below", "f8")], align=True)


class Limits(NamedTuple):
    low: Floats
    high: Floats
    middle: Floats
    half_range: Floats
    """Of what the network reaches."""
    largest_change: Floats
    hard_change: Floats
    discrete: NDArray[np.bool_]
    bounds: NDArray[np.void]
    """Each bound owns the operands up to its `end`."""
    operands: NDArray[np.void]
    """A gain is an operand with an endless interval, and a condition is one with a gain of zero."""


def plan_limits(signature: Signature) -> Limits:
    signals = {signal.name: index for index, signal in enumerate(signature.observations)}
    actions = {action.name: index for index, action in enumerate(signature.actions)}
    bounds, operands = [], []
    for bound in signature.bounds:
        operands += [(signals[name], gain, -np.inf, np.inf) for name, gain in bound.gains.items()]
        for condition in bound.when:
            above = -np.inf if condition.above is None else condition.above
            below = np.inf if condition.below is None else condition.below
            operands.append((signals[condition.signal], 0.0, above, below))
        bounds.append((actions[bound.action], bound.side == "upper", bound.offset, len(operands)))
    discrete = np.array([action.discrete for action in signature.actions])
    rates = np.array([(action.rate_limit or np.inf, action.hard_rate_limit or np.inf) for action in signature.actions])
    changes = rates.T * signature.sample_time_s
    largest_change, hard_change = np.where(discrete, np.floor(changes + WHOLE), changes).copy()
    least, most = np.array([action.reach for action in signature.actions]).T
    return Limits(
        low=np.array([action.low for action in signature.actions]),
        high=np.array([action.high for action in signature.actions]),
        middle=(most + least) / 2,
        half_range=(most - least) / 2,
        largest_change=largest_change,
        hard_change=hard_change,
        discrete=discrete,
        bounds=np.array(bounds, _BOUND),
        operands=np.array(operands, _OPERAND),
    )


@kernel
def to_range(limits: Limits, index: int, share: float) -> float:
    """An action in its physical unit, from a share of -1 to 1."""
    return float(limits.middle[index] + share * limits.half_range[index])


@kernel
def limit(limits: Limits, observed: Floats, wanted: Floats, action: Floats) -> None:
    """Move `action` towards `wanted`. Bounds overrule the rate, a hard rate them, and the range all."""
    for index in range(len(action)):
        last, change, start = action[index], limits.largest_change[index], 0
        discrete = limits.discrete[index]
        if discrete:  # A readback, or a reference controller, need not give whole numbers.
            last = np.floor(last + 0.5)
        allowed = min(max(np.floor(wanted[index] + 0.5) if discrete else wanted[index], last - change), last + change)
        for bound in limits.bounds:
            if bound["action"] == index:
                value, active = bound["offset"], True
                for operand in limits.operands[start : bound["end"]]:
                    signal = observed[operand["signal"]]
                    value += operand["gain"] * signal
                    active = active and operand["above"] < signal < operand["below"]
                if discrete:
                    value = np.floor(value + WHOLE) if bound["upper"] else np.ceil(value - WHOLE)
                if active:
                    allowed = min(allowed, value) if bound["upper"] else max(allowed, value)
            start = bound["end"]
        allowed = min(max(allowed, last - limits.hard_change[index]), last + limits.hard_change[index])
        action[index] = min(max(allowed, limits.low[index]), limits.high[index])
