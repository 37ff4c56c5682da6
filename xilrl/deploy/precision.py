"""A policy's constants in single precision, rounded so that every export decides as the minion does."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xilrl.errors import XilrlError
from xilrl.policies.conversion import output_rows
from xilrl.policies.inputs import AFFINE, INTEGRAL, LOW_PASS, derivation_rules, plan_inputs
from xilrl.policies.limits import plan_limits
from xilrl.protocol.policy import Layer, Policy
from xilrl.protocol.record import HUGE, Floats, Floats32
from xilrl.protocol.signature import Signature

TOLERANCE = 1e-5
"""How far an export's actions may lie from the minion's, as a share of their range."""

_LARGEST_WHOLE = 2**22  # Up to here, single precision holds a discrete action and the halves between its values.


class Network32(NamedTuple):
    """The first layer takes `(observation - centre) * scale`."""

    centre: Floats32
    scale: Floats32
    layers: tuple[Layer, ...]

    @property
    def weights(self) -> Floats32:
        """Layer by layer: the biases, then for each input its weights to all outputs."""
        return np.concatenate([part for layer in self.layers for part in (layer.bias, layer.weight.T.ravel())])


class Rule32(NamedTuple):
    """`policies.inputs.Rule`, where the constant is `constant + remainder`."""

    target: int
    operation: int
    left: int
    right: int
    gain: float
    constant: float
    remainder: float
    low: float
    high: float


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


def round_network(policy: Policy, *, with_std: bool) -> Network32:
    """The network without standard deviations, or with them as PPO lays them out: zeros where it has none."""
    inputs, centre = plan_inputs(policy.signature), _centres(policy.signature)
    layers = list(policy.layers)
    # A narrow range far from zero has no centre in single precision. The biases make up for what is lost.
    lost = (centre - inputs.centre) / inputs.half_range
    layers[0] = layers[0].replace(bias=layers[0].bias + layers[0].weight @ lost)
    rows = output_rows(policy, policy.signature, learned_std=with_std)  # Where that is -1, it finds the padding.
    weight, bias = np.pad(layers[-1].weight, ((0, 1), (0, 0))), np.pad(layers[-1].bias, (0, 1))
    layers[-1] = Layer(weight=weight[rows], bias=bias[rows])
    names = [signal.name for signal in policy.signature.observations]
    return Network32(centre, _single(1 / inputs.half_range, "range", names), tuple(layers))


def round_rules(signature: Signature) -> list[Rule32]:
    rules = derivation_rules(signature)
    names = [signature.observations[rule.target].name for rule in rules]
    gains, constants = np.array([(rule.gain, rule.constant) for rule in rules]).reshape(-1, 2).T
    rounded = _single(constants, "derivation", names)
    ends = at_least([rule.low for rule in rules]), at_most([rule.high for rule in rules])
    numbers = np.array([_single(gains, "derivation", names), rounded, constants - rounded, *ends], np.float32)
    return [Rule32(*rule[:4], *row) for rule, row in zip(rules, numbers.T.tolist(), strict=True)]


def round_limits(signature: Signature) -> Limits32:
    limits, pivots = plan_limits(signature), _centres(signature)
    names = [action.name for action in signature.actions]
    half_range, middle = (_single(values, "range", names) for values in (limits.half_range, limits.middle))
    # Inwards, so that no action leaves the declared range by a rounding error.
    low, high = at_least(limits.low), at_most(limits.high)
    largest = np.maximum(np.abs(limits.low), np.abs(limits.high))
    _refuse((low >= high) | (largest >= np.where(limits.discrete, _LARGEST_WHOLE, HUGE)), "range", names)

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
        largest_change=np.minimum(limits.largest_change, HUGE).astype(np.float32),
        hard_change=at_most(np.minimum(limits.hard_change, HUGE)),
        fallback=np.clip(np.array([action.rest for action in signature.actions], np.float32), low, high),
        bounds=bounds,
        operands=operands,
        pivots=pivots,
    )


def round_bases(signature: Signature) -> tuple[list[int], Floats32, Floats32]:
    """For each action, the observation that it corrects or else -1, and the range within which that counts."""
    places = {signal.name: index for index, signal in enumerate(signature.observations)}
    low, high = np.array([action.working_range if action.base else (0, 0) for action in signature.actions]).T
    return [places[action.base] if action.base else -1 for action in signature.actions], at_least(low), at_most(high)


def operand_owners(bounds: NDArray[np.void]) -> NDArray[np.int64]:
    """For each operand, the number of its bound."""
    return np.repeat(np.arange(len(bounds)), np.diff(bounds["end"], prepend=0))


def keeps_remainders(signature: Signature) -> bool:
    """Whether each observation comes with what rounding took from it, which doubles its digits.

    Without that, a slow filter would stall, and an integral would drift by the rounding of its sum or its set point.
    """
    return any(rule.operation in (AFFINE, LOW_PASS, INTEGRAL) for rule in derivation_rules(signature))


def state_parts(signature: Signature) -> dict[str, range]:
    """Where a state holds what. The flag is 1 after a step, -1 after a take-over and 0 after a reset."""
    actions, observations = len(signature.actions), len(signature.observations)
    widths = {"flag": 1, "actions": actions, "action_remainders": actions, "observations": observations}
    if keeps_remainders(signature):
        widths["observation_remainders"] = observations
    ends = accumulate(widths.values())
    return {name: range(end - width, end) for (name, width), end in zip(widths.items(), ends, strict=True)}


def state_size(signature: Signature) -> int:
    return sum(map(len, state_parts(signature).values()))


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
