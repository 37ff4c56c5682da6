"""Making a policy do the same under another signature."""

import numpy as np

from xilrl.policies.inputs import plan_inputs
from xilrl.protocol.policy import Layer, Policy, heads, output_count
from xilrl.protocol.signature import Signature

WIDE_STD = 1.5
"""It moves an action over most of its range, so that on a rig the limit in the action's unit alone decides."""


def converted(policy: Policy, signature: Signature) -> Policy:
    """`signature` comes from `policy.signature.carried_to`."""
    layers = [converted_input_layer(policy.layers[0], policy.signature, signature), *policy.layers[1:]]
    rows = output_rows(policy, signature, learned_std=policy.noise_std is None)
    layers[-1] = Layer(weight=layers[-1].weight[rows], bias=layers[-1].bias[rows])
    return policy.replace(signature=signature, layers=tuple(layers))


def output_rows(policy: Policy, signature: Signature, *, learned_std: bool) -> list[int]:
    """For each output of a network with this layout, the same one of `policy`. -1 for a deviation that it lacks."""
    old = dict(zip((action.name for action in policy.signature.actions), policy.heads, strict=True))
    rows = [-1] * output_count(signature, learned_std=learned_std)
    for action, head in zip(signature.actions, heads(signature, learned_std=learned_std), strict=True):
        first, log_std, levels = old[action.name]
        rows[head.first : head.first + (levels or 1)] = range(first, first + (levels or 1))
        if head.log_std >= 0:
            rows[head.log_std] = log_std
    return rows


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
    """A policy that explores with `std` in every state. Discrete actions keep their odds."""
    if policy.noise_std is not None:
        return policy.replace(noise_std=std)
    rows, last = [head.log_std for head in policy.heads if head.log_std >= 0], policy.layers[-1]
    weight, bias = last.weight.copy(), last.bias.copy()
    weight[rows], bias[rows] = 0, np.log(std)
    return policy.replace(layers=(*policy.layers[:-1], Layer(weight=weight, bias=bias)))


def with_softer_odds(policy: Policy, factor: float) -> Policy:
    """With the logits times `factor`. A power of two leaves the likeliest values exactly as they are."""
    last, scale = policy.layers[-1], np.ones(len(policy.layers[-1].bias), np.float32)
    for head in policy.heads:
        scale[head.first : head.first + head.levels] = factor
    return policy.replace(
        layers=(*policy.layers[:-1], Layer(weight=last.weight * scale[:, None], bias=last.bias * scale))
    )


def exploring_widely(policy: Policy) -> Policy:
    """On a rig, the limit in each action's unit then decides alone."""
    return with_softer_odds(with_exploration(policy), 2**-16)


def _action_order(old: Signature, new: Signature) -> list[int]:
    places = {action.name: index for index, action in enumerate(old.actions)}
    return [places[action.name] for action in new.actions]
