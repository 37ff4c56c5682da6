"""Fitting several small networks to the same examples, side by side."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from xilrl.learning.fused import Adam, Fused
from xilrl.policies.network import Network, stack_layers
from xilrl.protocol.policy import Layer
from xilrl.protocol.record import Floats32

_MEMBERS = 3
_VARIANCE_FLOORS = (None, 3e-2, 1e-3)
_HIDDEN = (64, 64)
_MINIBATCH = 256
_LR = 0.008
_WARM_UP = 50
_SQUARED_BELOW = 0.1  # Standard deviations. Larger errors count linearly: most are events that no input foretells.


class Ensemble(NamedTuple):
    members: tuple[Network, ...]
    """They take the inputs as they are, and give the values and then the logit of each chance."""
    residuals: Floats32
    """By member, example and value: what was recorded, less what the member gives."""


def fit_ensemble(
    inputs: Floats32, values: Floats32, chances: Floats32, updates: int, generator: torch.Generator, *, whiten: bool
) -> Ensemble:
    """Members differ in their first weights and in the examples that they draw. A constant input gets no weight.

    With `whiten`, they also differ in how far they magnify the directions in which the inputs hardly vary. Under a good
    controller a signal stays near its set point, and their small difference is all that a cost depends on. Only a
    member that magnifies it learns that, and only one that does not is calm about noise, so they disagree beyond
    the data.
    """
    centre, gain = inputs.mean(axis=0, dtype=np.float64), _reciprocal(inputs.std(axis=0, dtype=np.float64))
    mean, spread = values.mean(axis=0, dtype=np.float64), values.std(axis=0, dtype=np.float64)
    x = torch.tensor((inputs - centre) * gain, dtype=torch.float32)
    views = _whitening(x.numpy(), _VARIANCE_FLOORS if whiten else [None] * _MEMBERS)
    y = torch.tensor(np.hstack([(values - mean) * _reciprocal(spread), chances]), dtype=torch.float32)
    shapes = [
        shape
        for before, after in pairwise([x.shape[1], *_HIDDEN, y.shape[1]])
        for shape in ((_MEMBERS, before, after), (_MEMBERS, 1, after))
    ]

    def layers(vector: Tensor) -> list[tuple[Tensor, Tensor]]:
        parts = vector.split([int(np.prod(shape)) for shape in shapes])
        shaped = [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
        return list(zip(shaped[::2], shaped[1::2], strict=True))

    def predict(vector: Tensor, rows: Tensor) -> Tensor:
        for depth, (weight, bias) in enumerate(layers(vector)):
            rows = torch.baddbmm(bias, rows.relu(), weight) if depth else torch.baddbmm(bias, rows, views @ weight)
        return rows

    def loss(vector: Tensor, rows: Tensor, wanted: Tensor) -> Tensor:
        given, count = predict(vector, rows), len(mean)
        total = functional.smooth_l1_loss(given[..., :count], wanted[..., :count], beta=_SQUARED_BELOW, reduction="sum")
        if chances.size:
            total += functional.binary_cross_entropy_with_logits(
                given[..., count:], wanted[..., count:], reduction="sum"
            )
        return total / _MINIBATCH

    start = torch.zeros(sum(int(np.prod(shape)) for shape in shapes))
    for weight, _ in layers(start):
        weight.uniform_(-(weight.shape[1] ** -0.5), weight.shape[1] ** -0.5, generator=generator)
    layers(start)[-1][1][..., len(mean) :] = torch.logit(y[:, len(mean) :].mean(dim=0))
    fitted = _descend(loss, start, x, y, updates, generator)

    residuals = (y - predict(fitted, x.expand(_MEMBERS, -1, -1)))[..., : len(mean)].numpy() * spread
    scale, offset = np.append(spread, np.ones(chances.shape[1])), np.append(mean, np.zeros(chances.shape[1]))
    networks = []
    for member in range(_MEMBERS):
        first, *middle, last = ((w[member].numpy().T, b[member, 0].numpy()) for w, b in layers(fitted))
        first = first[0] @ views[member].numpy(), first[1]
        first = first[0] * gain, first[1] - first[0] @ (centre * gain)
        last = last[0] * scale[:, None], last[1] * scale + offset
        networks.append(stack_layers([Layer(weight=w, bias=b) for w, b in (first, *middle, last)], "relu"))
    return Ensemble(tuple(networks), residuals.astype(np.float32))


def _descend(
    loss: Callable[[Tensor, Tensor, Tensor], Tensor],
    start: Tensor,
    x: Tensor,
    y: Tensor,
    updates: int,
    generator: torch.Generator,
) -> Tensor:
    def step(rows: Tensor, wanted: Tensor, lr: Tensor, *state: Tensor) -> Adam:
        return Adam(*state).minimise(lambda vector: loss(vector, rows, wanted), lr)[0]

    fused = Fused(step, compiled=False)
    state: tuple[Tensor, ...] = Adam.start(start)
    for update in range(1, updates + 1):
        lr = torch.tensor(_LR * min(update / _WARM_UP, 1, 2 * (updates + 1 - update) / updates))
        drawn = torch.randint(len(x), (_MEMBERS * _MINIBATCH,), generator=generator)
        state = fused(*(table.index_select(0, drawn).view(_MEMBERS, _MINIBATCH, -1) for table in (x, y)), lr, *state)
    return state[0].clone()


def _whitening(standardised: Floats32, floors: Sequence[float | None]) -> Tensor:
    """A symmetric (ZCA) matrix for each floor on the variances. None leaves the inputs as they are."""
    variances, axes = np.linalg.eigh(np.cov(standardised, rowvar=False, bias=True))
    matrices = [
        (axes / np.sqrt(variances.clip(0) + floor)) @ axes.T if floor else np.eye(len(axes)) for floor in floors
    ]
    return torch.tensor(np.array(matrices), dtype=torch.float32)


def _reciprocal(spread: np.ndarray) -> np.ndarray:
    return np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)  # type: ignore[no-any-return]
