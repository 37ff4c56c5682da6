"""A start for a network's first layer, with units that switch where the limits on the actions do."""

import torch
from torch import nn

from xilrl.protocol.signature import Signature

_STEEPNESS = 10.0  # Per half of a signal's range.
_MOST_SHARE = 0.25  # Of the layer's units.


@torch.no_grad()
def mark_thresholds(layer: nn.Linear, signature: Signature) -> None:
    """A policy has to see such a limit coming, and a network takes very long to grow so sharp an edge by itself.

    Each threshold gets one unit that switches at it, and one to either side. They face the nearer end of the range.
    """
    columns = {signal.name: (column, signal.range) for column, signal in enumerate(signature.observations)}
    conditions = [condition for bound in signature.bounds for condition in bound.when]
    thresholds = dict.fromkeys((c.signal, at) for c in conditions for at in (c.above, c.below) if at is not None)
    units = [(name, at, shift) for name, at in thresholds for shift in (0.0, 1.0, -1.0)]
    for unit, (name, at, shift) in enumerate(units[: int(_MOST_SHARE * layer.out_features)]):
        column, (low, high) = columns[name]
        scaled = min(max((2 * at - low - high) / (high - low), -1.0), 1.0)
        slope = _STEEPNESS if scaled > 0 else -_STEEPNESS
        layer.weight[unit], layer.bias[unit] = 0, shift - slope * scaled
        layer.weight[unit, column] = slope
