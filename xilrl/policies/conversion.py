"""Making a policy do the same under another signature."""

import numpy as np

from xilrl.policies.inputs import plan_inputs
from xilrl.protocol.policy import Layer, Policy
from xilrl.protocol.signature import Signature

WIDE_STD = 1.5
"""It moves an action over most of its range, so that on a rig the limit in the action's unit alone decides."""


def converted(policy: Policy, signature: Signature) -> Policy:
    """`signature` comes from `policy.signature.carried_to`."""
    layers = [converted_input_layer(policy.layers[0], policy.signature, signature), *policy.layers[1:]]
    order = np.array(_action_order(policy.signature, signature))
    rows = np.concatenate([order, order + len(order)])[: len(layers[-1].bias)]  # The means, then any deviations.
    layers[-1] = Layer(weight=layers[-1].weight[rows], bias=layers[-1].bias[rows])
    return policy.replace(signature=signature, layers=tuple(layers))


def converted_input_layer(layer: Layer, old: Signature, new: Signature) -> Layer:
    """The layer reads the scaled observations and then, in a critic of actions, the actions."""
    places = {signal.name: index for index, signal in enumerate(old.observations)}
    order = [places[signal.name] for signal in new.observations]
    before, after = plan_inputs(old), plan_inputs(new)
    weight = layer.weight[:, order].astype(np.float64)
    stretch = after.half_range / before.half_range[order]
    shift = (after.centre - before.centre[order]) / before.half_range[order]
    of_actions = layer.weight[:, len(order) :]
    of_actions = of_actions[:, _action_order(old, new)] if of_actions.size else of_actions
    return Layer(weight=np.hstack([weight * stretch, of_actions]), bias=layer.bias + weight @ shift)


def with_exploration(policy: Policy, std: float = WIDE_STD) -> Policy:
    """A policy that explores with `std` in every state."""
    if policy.noise_std is not None:
        return policy.replace(noise_std=std)
    actions, last = len(policy.signature.actions), policy.layers[-1]
    weight, bias = last.weight.copy(), last.bias.copy()
    weight[actions:], bias[actions:] = 0, np.log(std)
    return policy.replace(layers=(*policy.layers[:-1], Layer(weight=weight, bias=bias)))


def _action_order(old: Signature, new: Signature) -> list[int]:
    places = {action.name: index for index, action in enumerate(old.actions)}
    return [places[action.name] for action in new.actions]
