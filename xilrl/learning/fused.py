"""A whole gradient step as one graph.

With networks this small, an update's time is all overhead: Python, autograd's bookkeeping and an optimiser
that visits each tensor. Tracing loss, gradient and Adam once, on one flat vector, removes most of it.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

from xilrl.errors import RunStoppedError
from xilrl.learning.products import speed_up_if_large_product
from xilrl.protocol.record import Floats32

_Result = TypeVar("_Result")
_BETAS, _EPSILON = (0.9, 0.999), 1e-8  # torch's defaults, which RLlib keeps.
_MOST_COUNTED = 2**24  # Single precision counts no further.


class Adam(NamedTuple):
    """A flat parameter vector with its optimiser's state."""

    parameters: Tensor
    mean: Tensor
    square: Tensor
    steps: Tensor

    @classmethod
    def start(cls, parameters: Tensor) -> "Adam":
        return cls(parameters, torch.zeros_like(parameters), torch.zeros_like(parameters), torch.zeros(1))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats32], prefix: str = "") -> "Adam":
        return cls(*(torch.tensor(arrays[prefix + name]) for name in cls._fields))

    def arrays(self, prefix: str = "") -> dict[str, Floats32]:
        return {prefix + name: tensor.numpy().copy() for name, tensor in self._asdict().items()}

    def minimise(self, loss_of: Callable[[Tensor], Tensor], lr: Tensor) -> tuple["Adam", Tensor]:
        """The state after one step down `loss_of(parameters)`, and the loss before it."""
        parameters = self.parameters.detach().requires_grad_()
        loss = loss_of(parameters)
        return self.descend(torch.autograd.grad(loss, parameters)[0], lr), loss.detach()

    def descend(self, gradient: Tensor, lr: Tensor) -> "Adam":
        """One step of Adam, or none if the gradient is not finite."""
        steps = self.steps + 1
        mean = torch.lerp(self.mean, gradient, 1 - _BETAS[0])
        square = torch.lerp(self.square, gradient * gradient, 1 - _BETAS[1])
        mean_bias, square_bias = (-torch.expm1(steps * math.log(beta)) for beta in _BETAS)
        parameters = self.parameters - lr / mean_bias * mean / ((square / square_bias).sqrt() + _EPSILON)
        finite = square.sum() < math.inf
        stepped = (parameters, mean, square, steps)
        return Adam(*(torch.where(finite, new, old) for new, old in zip(stepped, self, strict=True)))

    def require_progress(self, before: "Adam", least_steps: float) -> None:
        stuck = self.steps - before.steps < least_steps and self.steps < _MOST_COUNTED
        if stuck or not self.parameters.isfinite().all():
            raise diverged()


def diverged() -> RunStoppedError:
    return RunStoppedError(
        "the update is not finite, so the agent cannot learn. Lower the learning rate, or any coefficient under "
        "[algorithm] that is far above its default"
    )


class Flattened(nn.Module):
    """Lets code that uses a module run with the module's parameters taken from one vector."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def vector(self) -> Tensor:
        return nn.utils.parameters_to_vector(self.parameters()).detach()

    def load(self, vector: Tensor) -> None:
        with torch.no_grad():
            for parameter, (_, values) in zip(self.parameters(), self._split(vector), strict=True):
                parameter.copy_(values)

    def using(self, vector: Tensor, function: Callable[[], _Result]) -> _Result:
        result: _Result = torch.func.functional_call(self, dict(self._split(vector)), (function,))
        return result

    def forward(self, function: Callable[[], Any]) -> Any:
        return function()

    def _split(self, vector: Tensor) -> Iterator[tuple[str, Tensor]]:
        shapes = {name: parameter.shape for name, parameter in self.named_parameters()}
        parts = vector.split([shape.numel() for shape in shapes.values()])
        return ((name, part.view(shape)) for (name, shape), part in zip(shapes.items(), parts, strict=True))


class Fused:
    """A function of tensors with fixed shapes, traced at its first call and, if asked, compiled to C++."""

    def __init__(self, function: Callable[..., tuple[Tensor, ...]], *, compiled: bool) -> None:
        self._function, self._compiled = function, compiled
        self._graph: Callable[..., tuple[Tensor, ...]] | None = None

    def __call__(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        if self._graph is None:
            self._graph = self._trace(tensors)
        with torch.inference_mode():
            return self._graph(*tensors)

    def _trace(self, tensors: tuple[Tensor, ...]) -> Callable[..., tuple[Tensor, ...]]:
        traced = make_fx(lambda *inputs: self._function(*inputs))(*(tensor.clone() for tensor in tensors))
        for node in list(traced.graph.nodes):
            if node.target in (torch.ops.aten.detach.default, torch.ops.aten.alias.default):
                node.replace_all_uses_with(node.args[0])  # They mean something only to autograd.
            speed_up_if_large_product(node)
        traced.graph.eliminate_dead_code()
        traced.recompile()
        graph: Callable[..., tuple[Tensor, ...]] = traced.forward
        return torch.compile(graph, dynamic=False, options={"cpp_wrapper": True}) if self._compiled else graph
