"""A policy's layers as torch modules, and back."""

from collections.abc import Sequence

import torch
from torch import nn

from xilrl.policies.conversion import converted, converted_input_layer, output_rows
from xilrl.protocol.policy import Activation, Layer, Policy, output_count
from xilrl.protocol.signature import Signature


def perceptron(linears: Sequence[nn.Linear], activation: Activation) -> nn.Sequential:
    """As in a policy, the activation follows every layer but the last."""
    between = nn.Tanh() if activation == "tanh" else nn.ReLU()
    return nn.Sequential(*(part for linear in linears[:-1] for part in (linear, between)), linears[-1])


def linear_layers(*modules: nn.Module) -> list[nn.Linear]:
    return [layer for module in modules for layer in module.modules() if isinstance(layer, nn.Linear)]


def read_layers(linears: Sequence[nn.Linear]) -> tuple[Layer, ...]:
    return tuple(
        Layer(weight=linear.weight.detach().numpy().copy(), bias=linear.bias.detach().numpy().copy())
        for linear in linears
    )


def copy_actor(policy: Policy, signature: Signature, linears: Sequence[nn.Linear]) -> None:
    """Take over what `policy` does. PPO's log standard deviations come along only where both sides have them."""
    policy = converted(policy, signature)
    learned_std = linears[-1].out_features > output_count(signature, learned_std=False)
    rows = torch.tensor(output_rows(policy, signature, learned_std=learned_std))
    with torch.no_grad():
        for source, target in zip(policy.layers, linears, strict=True):
            weight, bias = torch.from_numpy(source.weight), torch.from_numpy(source.bias)
            if target is linears[-1]:
                weight, bias = weight[rows].where(rows[:, None] >= 0, 0), bias[rows].where(rows >= 0, target.bias)
            target.weight[:], target.bias[:] = weight, bias


def convert_critic(critic: nn.Module, old: Signature, new: Signature) -> None:
    first = linear_layers(critic)[0]
    layer = converted_input_layer(read_layers([first])[0], old, new)
    with torch.no_grad():
        first.weight[:], first.bias[:] = torch.from_numpy(layer.weight), torch.from_numpy(layer.bias)
