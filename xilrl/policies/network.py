"""The forward pass, in single precision as on an ECU."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xilrl.jit import kernel
from xilrl.protocol.policy import Activation, Layer
from xilrl.protocol.record import Floats32


class Network(NamedTuple):
    widths: NDArray[np.int64]
    """The number of inputs, then each layer's outputs."""
    parameters: Floats32
    """Layer by layer: the biases, then for each input its weights to all outputs."""
    relu: bool
    neurons: Floats32
    """Working memory for the inputs and the outputs of all layers, one after the other."""


def stack_layers(layers: Sequence[Layer], activation: Activation) -> Network:
    widths = np.array([layers[0].weight.shape[1], *(len(layer.bias) for layer in layers)])
    parts = [part for layer in layers for part in (layer.bias, layer.weight.T.ravel())]
    return Network(widths, np.concatenate(parts), activation == "relu", np.zeros(widths.sum(), np.float32))


NO_NETWORK = Network(np.zeros(0, np.int64), np.zeros(0, np.float32), False, np.zeros(0, np.float32))


@kernel
def forward(network: Network) -> Floats32:
    """The outputs for the inputs that stand at the start of `network.neurons`."""
    start, cursor = 0, 0
    outputs = network.neurons[: network.widths[0]]
    for layer in range(1, len(network.widths)):
        inputs, width = outputs, network.widths[layer]
        start += len(inputs)
        outputs = network.neurons[start : start + width]
        for j in range(width):
            outputs[j] = network.parameters[cursor + j]
        cursor += width
        # Input by input, the inner loop vectorises without changing the order of any sum.
        for value in inputs:
            weights = network.parameters[cursor : cursor + width]
            for j in range(width):
                outputs[j] += value * weights[j]
            cursor += width
        if layer < len(network.widths) - 1:
            for j in range(width):
                outputs[j] = max(outputs[j], np.float32(0)) if network.relu else math.tanh(outputs[j])
    return outputs
