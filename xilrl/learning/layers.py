"""A policy's layers as torch modules, and back."""

from collections.abc import Sequence

import torch
from torch import nn

from xilrl.policies.conversion import converted, converted_input_layer
from xilrl.protocol.policy import Activation, Layer, Policy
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
    with torch.no_grad():
        for source, target in zip(converted(policy, signature).layers, linears, strict=True):
            outputs = min(len(source.bias), target.out_features)
            target.weight[outputs:] = 0
            target.weight[:outputs] = torch.from_numpy(source.weight[:outputs])
            target.bias[:outputs] = torch.from_numpy(source.bias[:outputs])


def convert_critic(critic: nn.Module, old: Signature, new: Signature) -> None:
    first = linear_layers(critic)[0]
    layer = converted_input_layer(read_layers([first])[0], old, new)
    with torch.no_grad():
        first.weight[:], first.bias[:] = torch.from_numpy(layer.weight), torch.from_numpy(layer.bias)
