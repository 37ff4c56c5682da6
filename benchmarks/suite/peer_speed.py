"""Stable-Baselines3's own mathematics at a lower cost. No hyperparameter changes, only the rounding does."""

from functools import partial

import torch
from stable_baselines3 import SAC
from stable_baselines3.common.base_class import BaseAlgorithm

_WIDE = 256


def _product(left: torch.Tensor, right: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """left @ right.T + bias through oneDNN. torch's default library takes twice as long on AMD processors."""
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context, weight, bias, inputs):
        context.save_for_backward(weight, inputs)
        return _product(inputs, weight, bias) if len(inputs) > 1 else torch.addmm(bias, inputs, weight.T)

    @staticmethod
    def backward(context, gradient):
        weight, inputs = context.saved_tensors
        by_inputs = _product(gradient, weight.T)
        if not context.needs_input_grad[0]:
            return None, None, by_inputs
        return _product(gradient.T, inputs.T), gradient.sum(0), by_inputs


def speed_up(model: BaseAlgorithm) -> None:
    torch.distributions.Distribution.set_default_validate_args(False)
    torch.set_flush_denormal(True)
    if isinstance(model, SAC):
        optimisers = [model.actor.optimizer, model.critic.optimizer, model.ent_coef_optimizer]
        _skip_unused_gradients(model)
    else:
        optimisers = [model.policy.optimizer]
    for optimiser in optimisers:
        optimiser.param_groups[0]["fused"] = True
    for layer in model.policy.modules():
        if (
            isinstance(layer, torch.nn.Linear)
            and min(layer.weight.shape) >= _WIDE
            and torch.backends.mkldnn.is_available()
        ):
            layer.forward = partial(_Linear.apply, layer.weight, layer.bias)


def _skip_unused_gradients(model: SAC) -> None:
    """The actor's loss also leaves gradients in the critics' weights, which are thrown away."""
    weights = list(model.critic.parameters())

    def require_gradients(required: bool, *_: object) -> None:
        for weight in weights:
            weight.requires_grad = required

    model.critic.optimizer.register_step_post_hook(partial(require_gradients, False))
    model.actor.optimizer.register_step_post_hook(partial(require_gradients, True))
