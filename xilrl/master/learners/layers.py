"""Moving weights between torch modules and policies."""

from collections.abc import Sequence

import torch
from torch import nn

from xilrl.protocol.policy import Layer, Policy


def linear_layers(*modules: nn.Module) -> list[nn.Linear]:
    return [layer for module in modules for layer in module.modules() if isinstance(layer, nn.Linear)]


def read_layers(linears: Sequence[nn.Linear]) -> tuple[Layer, ...]:
    return tuple(
        Layer(weight=linear.weight.detach().numpy().copy(), bias=linear.bias.detach().numpy().copy())
        for linear in linears
    )


def write_layers(linears: Sequence[nn.Linear], layers: Sequence[Layer]) -> None:
    with torch.no_grad():
        for linear, layer in zip(linears, layers, strict=True):
            linear.weight.copy_(torch.from_numpy(layer.weight))
            linear.bias.copy_(torch.from_numpy(layer.bias))


def copy_actor(policy: Policy, linears: Sequence[nn.Linear]) -> None:
    """Take over what `policy` does. PPO's log standard deviations come along only where both sides have them."""
    write_layers(linears[:-1], policy.layers[:-1])
    source, target = policy.layers[-1], linears[-1]
    outputs = min(len(source.bias), target.out_features)
    with torch.no_grad():
        target.weight[outputs:] = 0
        target.weight[:outputs] = torch.from_numpy(source.weight[:outputs])
        target.bias[:outputs] = torch.from_numpy(source.bias[:outputs])
