"""From measured signals to the network's inputs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xilrl.jit import entry_point, kernel
from xilrl.protocol.episode import Episode
from xilrl.protocol.record import Floats, Floats32
from xilrl.protocol.signals import Derivation
from xilrl.protocol.signature import Signature

DIFFERENCE, CHANGE, POSITIVE, AFFINE, PREVIOUS, LAST_ACTION, LOW_PASS, INTEGRAL = range(8)
WINDUP_BAND = 0.02
"""Over this share of an action's range, before each end, an integral that pushes that way fades out.

A tanh never quite reaches the end, and a sharp edge would let single and double precision part ways.
"""


class Rule(NamedTuple):
    """How one observation is derived. Indices count through `Signature.observations`, or else its actions."""

    target: int
    operation: int
    left: int
    right: int = -1
    """The subtrahend of a difference, or the action that holds an integral."""
    gain: float = 0.0
    """The sign in `gain * left + constant`; the share of the way that a filter goes in a step; the sample time."""
    constant: float = 0.0
    """That constant, or an integral's limit."""
    low: float = 0.0
    high: float = 0.0
    """The ends that the action which holds an integral can reach."""


_RULE = np.dtype([(name, kind) for name, kind in Rule.__annotations__.items()])


class Inputs(NamedTuple):
    """A signature's observations as arrays."""

    measured: NDArray[np.int64]
    """A row for each measured signal: its index among the observations, and its column in what `observe` is given."""
    derived: NDArray[np.void]
    """The `Rule` of each derived signal."""
    centre: Floats
    half_range: Floats


def plan_inputs(signature: Signature) -> Inputs:
    measured = [index for index, signal in enumerate(signature.observations) if not signal.derived]
    low, high = np.array([signal.range for signal in signature.observations]).T
    return Inputs(
        measured=np.array([(index, column) for column, index in enumerate(measured)], np.int64).reshape(-1, 2),
        derived=np.array(derivation_rules(signature), _RULE),
        centre=(high + low) / 2,
        half_range=(high - low) / 2,
    )


def derivation_rules(signature: Signature) -> list[Rule]:
    signals = {signal.name: index for index, signal in enumerate(signature.observations)}
    actions = {action.name: index for index, action in enumerate(signature.actions)}

    def rule_of(target: int, derivation: Derivation) -> Rule:
        name, step_s = derivation.names[0], signature.sample_time_s
        match derivation.operation, derivation.of:
            case "previous", _ if name in actions:
                return Rule(target, LAST_ACTION, actions[name])
            case "difference", (str(), str(right)):
                return Rule(target, DIFFERENCE, signals[name], signals[right])
            case "difference", (str(), float(number)):
                return Rule(target, AFFINE, signals[name], gain=1.0, constant=-number)
            case "difference", (float(number), str()):
                return Rule(target, AFFINE, signals[name], gain=-1.0, constant=number)
            case "low_pass", _ if derivation.time_constant_s:
                return Rule(target, LOW_PASS, signals[name], gain=-math.expm1(-step_s / derivation.time_constant_s))
            case "integral", (_, *holders) if derivation.limit:
                rule = Rule(target, INTEGRAL, signals[name], gain=step_s, constant=derivation.limit)
                if not holders:
                    return rule
                action = signature.actions[number := actions[str(holders[0])]]
                least, most = action.working_range if action.base else action.reach
                return rule._replace(right=number, low=max(action.low, least), high=min(action.high, most))
        plain = {"change": CHANGE, "positive": POSITIVE, "previous": PREVIOUS}
        return Rule(target, plain[derivation.operation], signals[name])

    return [rule_of(index, signal.derived) for index, signal in enumerate(signature.observations) if signal.derived]


@kernel
def observe(inputs: Inputs, measured: Floats, action: Floats, previous: Floats, first: bool, observed: Floats) -> None:
    """Fill `observed` with all observations. `action` is the last step's, and so is `previous`, unless `first`."""
    for row in range(len(inputs.measured)):
        observed[inputs.measured[row, 0]] = measured[inputs.measured[row, 1]]
    for rule in inputs.derived:
        target, operation, left, right = rule["target"], rule["operation"], rule["left"], rule["right"]
        value = action[left] if operation == LAST_ACTION else observed[left]
        if operation == DIFFERENCE:
            value -= observed[right]
        elif operation == CHANGE:
            value = 0.0 if first else value - previous[left]
        elif operation == POSITIVE:
            value = max(value, 0.0)
        elif operation == AFFINE:
            value = rule["gain"] * value + rule["constant"]
        elif operation == PREVIOUS and not first:
            value = previous[left]
        elif operation == LOW_PASS and not first:
            value = previous[target] + rule["gain"] * (value - previous[target])
        elif operation == INTEGRAL:
            if right >= 0:
                room = rule["high"] - action[right] if value > 0 else action[right] - rule["low"]
                value *= min(max(room / (WINDUP_BAND * (rule["high"] - rule["low"])), 0.0), 1.0)
            total = (0.0 if first else previous[target]) + rule["gain"] * value
            value = min(max(total, -rule["constant"]), rule["constant"])
        observed[target] = value


@kernel
def scale(inputs: Inputs, observed: Floats, scaled: Floats32) -> None:
    for index in range(len(observed)):
        scaled[index] = (observed[index] - inputs.centre[index]) / inputs.half_range[index]


def all_observations(signature: Signature, episode: Episode) -> Floats:
    """What the controller observed at each instant of an episode, derived signals included, in physical units."""
    return _observations(plan_inputs(signature), episode)


def network_inputs(signature: Signature, episode: Episode) -> Floats32:
    """The same, as the network saw it."""
    inputs = plan_inputs(signature)
    with np.errstate(over="ignore", invalid="ignore"):
        return ((_observations(inputs, episode) - inputs.centre) / inputs.half_range).astype(np.float32)


def _observations(inputs: Inputs, episode: Episode) -> Floats:
    present = episode.present
    if present is None:
        present = episode.applied[0] if episode.steps else np.zeros(episode.applied.shape[1])
    observed = np.empty((len(episode.observations) + 1, len(inputs.centre)))
    observed[0] = 0 if episode.memory is None else episode.memory
    _observe_all(inputs, episode.observations, present, episode.applied, episode.memory is None, observed)
    return observed[1:]


@entry_point()
def _observe_all(
    inputs: Inputs, measured: Floats, present: Floats, applied: Floats, fresh: bool, observed: Floats
) -> None:
    for step in range(len(measured)):
        action = applied[step - 1] if step else present
        observe(inputs, measured[step], action, observed[step], fresh and step == 0, observed[step + 1])
