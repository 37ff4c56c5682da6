"""A policy's constants in single precision, rounded so that every export decides as the minion does."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xilrl.errors import XilrlError
from xilrl.policies.inputs import plan_inputs
from xilrl.policies.limits import plan_limits
from xilrl.protocol.policy import Layer, Policy
from xilrl.protocol.record import HUGE, Floats, Floats32
from xilrl.protocol.signature import Signature

TOLERANCE = 1e-5
"""How far an export's actions may lie from the minion's, as a share of their range."""


class Network32(NamedTuple):
    """The first layer takes `(observation - centre) * scale`."""

    centre: Floats32
    scale: Floats32
    layers: tuple[Layer, ...]

    @property
    def weights(self) -> Floats32:
        """Layer by layer: the biases, then for each input its weights to all outputs."""
        return np.concatenate([part for layer in self.layers for part in (layer.bias, layer.weight.T.ravel())])


class Limits32(NamedTuple):
    """`policies.limits.Limits`, where a bound is `offset + sum(gain * (observation - pivot))`."""

    low: Floats32
    high: Floats32
    middle: Floats32
    half_range: Floats32
    largest_change: Floats32
    hard_change: Floats32
    fallback: Floats32
    bounds: NDArray[np.void]
    operands: NDArray[np.void]
    pivots: Floats32
    """One for each observation."""


def round_network(policy: Policy, outputs: int) -> Network32:
    """The network with its last layer cut, or filled up with zeros, to `outputs`."""
    inputs, centre = plan_inputs(policy.signature), _centres(policy.signature)
    layers = list(policy.layers)
    # A narrow range far from zero has no centre in single precision. The biases make up for what is lost.
    lost = (centre - inputs.centre) / inputs.half_range
    layers[0] = layers[0].replace(bias=layers[0].bias + layers[0].weight @ lost)
    weight, bias = layers[-1].weight[:outputs], layers[-1].bias[:outputs]
    missing = (0, outputs - len(bias))
    layers[-1] = Layer(weight=np.pad(weight, (missing, (0, 0))), bias=np.pad(bias, missing))
    names = [signal.name for signal in policy.signature.observations]
    return Network32(centre, _single(1 / inputs.half_range, "range", names), tuple(layers))


def round_limits(signature: Signature) -> Limits32:
    limits, pivots = plan_limits(signature), _centres(signature)
    names = [action.name for action in signature.actions]
    half_range, middle = (_single(values, "range", names) for values in (limits.half_range, limits.middle))
    widest_change = 2 * _single(limits.high - limits.low, "range", names)
    # Inwards, so that no action leaves the declared range by a rounding error.
    low, high = at_least(limits.low), at_most(limits.high)
    _refuse(low >= high, "range", names)

    bounds, operands = limits.bounds, limits.operands
    bounded = [bound.action for bound in signature.bounds]
    owners = operand_owners(bounds)
    # Around the middle of each range, a bound is no longer the small difference of large numbers.
    np.add.at(bounds["offset"], owners, operands["gain"] * pivots[operands["signal"]])
    bounds["offset"] = _single(bounds["offset"], "bound", bounded)
    operands["gain"] = _single(operands["gain"], "bound", [bounded[owner] for owner in owners])
    # Outwards, so that the strict comparisons give the same answer for every single-precision value.
    operands["above"], operands["below"] = at_most(operands["above"]), at_least(operands["below"])
    return Limits32(
        low=low,
        high=high,
        middle=middle,
        half_range=half_range,
        largest_change=np.minimum(limits.largest_change, widest_change).astype(np.float32),
        hard_change=at_most(np.minimum(limits.hard_change, HUGE)),
        fallback=np.clip(np.array([action.rest for action in signature.actions], np.float32), low, high),
        bounds=bounds,
        operands=operands,
        pivots=pivots,
    )


def operand_owners(bounds: NDArray[np.void]) -> NDArray[np.int64]:
    """For each operand, the number of its bound."""
    return np.repeat(np.arange(len(bounds)), np.diff(bounds["end"], prepend=0))


def state_size(signature: Signature) -> int:
    """1 after a step, -1 after a take-over; the last actions; what rounding took from them; the last observations."""
    return 1 + 2 * len(signature.actions) + len(signature.observations)


def _centres(signature: Signature) -> Floats32:
    names = [signal.name for signal in signature.observations]
    return _single(plan_inputs(signature).centre, "range", names)


def _single(values: Floats, what: str, names: list[str]) -> Floats32:
    _refuse(~(np.abs(values) < HUGE), what, names)
    return values.astype(np.float32)


def _refuse(unfit: NDArray[np.bool_], what: str, names: list[str]) -> None:
    if unfit.any():
        name = names[unfit.argmax()]
        raise XilrlError(f"the {what} of '{name}' does not fit single precision: give it in another unit")


def at_most(values: ArrayLike) -> Floats32:
    exact = np.clip(values, -2 * HUGE, 2 * HUGE)
    nearest = exact.astype(np.float32)
    return np.where(nearest > exact, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def at_least(values: ArrayLike) -> Floats32:
    return np.float32(0) - at_most(np.negative(values))
