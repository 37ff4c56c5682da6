"""Behaviour cloning: fitting an actor to recorded actions."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from xilrl.config.schema import Config
from xilrl.learning.fused import Adam, Flattened, Fused
from xilrl.learning.layers import linear_layers, perceptron, read_layers
from xilrl.protocol.policy import Layer, Policy, heads, output_count
from xilrl.protocol.record import Floats32
from xilrl.protocol.signature import Signature

LARGEST_OUTPUT = 2.5
"""Before the tanh. That comes within 0.7 % of the range's end, with enough slope left for RL to move the action."""

_MINIBATCH = 256
_EPOCHS = 20
_WARM_UP = 0.03
_SQUARED_BELOW = 0.02
_TRESPASS_WEIGHT = 30.0
_CLEARANCE = 0.01
_EXCESS_WEIGHT = 0.1
_LEAST_SPREAD = 0.1
_OTHER_VALUES = 0.2
_ROWS_AT_ONCE = 8192


class Cloner:
    """Works on shares: actions with their ranges as [-1, 1]."""

    def __init__(self, config: Config, signature: Signature, inputs: Floats32) -> None:
        """`inputs` show how the observations are spread."""
        torch.set_num_threads(1)  # So that a seed gives one result, whatever the core count.
        self._signature, self._activation = signature, config.algorithm.activation
        self._heads = heads(signature, learned_std=False)
        self._rng = np.random.default_rng([config.seed, 4])
        # Signals that use little of their range are learned slowly, so the fit sees them standardised.
        self._centre = inputs.mean(axis=0, dtype=np.float64).astype(np.float32)
        self._spread = np.maximum(inputs.std(axis=0, dtype=np.float64), _LEAST_SPREAD).astype(np.float32)
        with torch.random.fork_rng():
            torch.manual_seed(config.seed)
            self._network = self._build(
                [inputs.shape[1], *config.algorithm.hidden, output_count(signature, learned_std=False)]
            )
        # Nothing can be learned about a signal that never moved, so the clone must not react to it.
        linear_layers(self._network)[0].weight.data[:, np.ptp(inputs, axis=0) == 0] = 0
        self._flattened = Flattened(self._network)
        self._fused_step = Fused(self._step, compiled=False)  # Compiling would take longer than the whole fit.
        self._lr = config.pretrain.lr or min(0.02, 1.0 / sum(config.algorithm.hidden))
        self.updates = config.pretrain.updates or int(np.clip(8e8 / len(self._flattened.vector()), 1000, 12_000))
        """For a whole fit. A large network needs fewer, and each takes longer."""

    def _build(self, widths: list[int]) -> nn.Sequential:
        linears = [nn.Linear(*pair) for pair in pairwise(widths)]
        relu = self._activation == "relu"
        for linear in linears:
            nn.init.orthogonal_(linear.weight, gain=0.1 if linear is linears[-1] else math.sqrt(2) if relu else 1.0)
            nn.init.zeros_(linear.bias)
        return perceptron(linears, self._activation)

    def fit(self, fitted: Sequence[Floats32], choosing: Sequence[Floats32], updates: int) -> None:
        """Go on from the present weights, and keep the epoch that does best on `choosing`.

        Both hold inputs, shares, and the lowest and highest shares that the bounds allow. An epoch is an equal
        part of the updates, however many examples there are.
        """
        tables = [self._standardised(fitted[0]), *map(torch.from_numpy, fitted[1:])]
        done = (np.arange(updates) + 0.5) / updates
        rates = self._lr * np.minimum(done / _WARM_UP, (1 + np.cos(np.pi * done)) / 2)
        best, least = self._flattened.vector(), math.inf
        state: tuple[Tensor, ...] = Adam.start(best)
        for epoch in torch.from_numpy(rates.astype(np.float32)).chunk(_EPOCHS):
            for lr in epoch:
                rows = torch.from_numpy(self._rng.integers(len(tables[0]), size=_MINIBATCH))
                state = self._fused_step(*state, lr, *(table.index_select(0, rows) for table in tables))
            self._flattened.load(state[0])
            if (loss := float(self._loss(self._outputs(choosing[0]), *map(torch.from_numpy, choosing[1:])))) < least:
                best, least = state[0], loss
        self._flattened.load(best)

    def shares(self, inputs: Floats32) -> Floats32:
        outputs = self._outputs(inputs)
        columns = [
            outputs[:, first : first + levels].argmax(dim=1) * 2 / (levels - 1) - 1
            if levels
            else outputs[:, first].tanh()
            for first, _, levels in self._heads
        ]
        return torch.stack(columns, dim=1).numpy()

    def policy(self) -> Policy:
        first, *others = read_layers(linear_layers(self._network))
        weight = first.weight / self._spread
        layers = (Layer(weight=weight, bias=first.bias - weight @ self._centre), *others)
        return Policy(signature=self._signature, layers=layers, activation=self._activation, noise_std=0.0)

    def _standardised(self, inputs: Floats32) -> Tensor:
        return torch.from_numpy((inputs - self._centre) / self._spread)

    @torch.no_grad()
    def _outputs(self, inputs: Floats32) -> Tensor:
        return torch.cat([self._network(rows) for rows in self._standardised(inputs).split(_ROWS_AT_ONCE)])

    def _step(self, *tensors: Tensor) -> Adam:
        adam, (lr, inputs, *targets) = Adam(*tensors[:4]), tensors[4:]

        def loss(parameters: Tensor) -> Tensor:
            return self._flattened.using(parameters, lambda: self._loss(self._network(inputs), *targets))

        return adam.minimise(loss, lr)[0]

    def _loss(self, outputs: Tensor, shares: Tensor, lowest: Tensor, highest: Tensor) -> Tensor:
        continuous = [index for index, head in enumerate(self._heads) if not head.levels]
        if len(continuous) == len(self._heads):
            return _distance(outputs, shares, lowest, highest)
        losses = [
            _surprise(outputs[:, first : first + levels], shares[:, index])
            for index, (first, _, levels) in enumerate(self._heads)
            if levels
        ]
        if continuous:
            losses.append(
                _distance(outputs[:, : len(continuous)], *(t[:, continuous] for t in (shares, lowest, highest)))
            )
        return torch.stack(losses).sum()


def _surprise(logits: Tensor, shares: Tensor) -> Tensor:
    """The cross-entropy, against odds that leave RL some exploration."""
    levels = ((shares + 1) / 2 * (logits.shape[1] - 1)).round().long()
    return nn.functional.cross_entropy(logits, levels, label_smoothing=_OTHER_VALUES)


def _distance(outputs: Tensor, shares: Tensor, lowest: Tensor, highest: Tensor) -> Tensor:
    """The absolute error: where a controller jumps between two actions, the squared one would settle between them."""
    given, reach = outputs.tanh(), math.tanh(LARGEST_OUTPUT)
    error = nn.functional.smooth_l1_loss(given, shares.clamp(-reach, reach), beta=_SQUARED_BELOW)
    # A controller that rides a bound is cloned with errors to both sides, and a reward may punish each correction.
    clearance = _CLEARANCE * (highest - lowest)
    floor = torch.where(lowest > -1, (lowest + clearance).clamp(max=reach), lowest)
    ceiling = torch.where(highest < 1, (highest - clearance).clamp(min=-reach), highest)
    trespass = ((floor - given).relu() + (given - ceiling).relu()).mean()
    excess = nn.functional.softshrink(outputs, LARGEST_OUTPUT).square().mean()
    return error + _TRESPASS_WEIGHT * trespass + _EXCESS_WEIGHT * excess
