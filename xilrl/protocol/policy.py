"""A trained controller, as plain data."""

import hashlib
import json
from functools import cached_property
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from xilrl.protocol.record import Record, Table32, Vector32
from xilrl.protocol.signature import Signature

LOG_STD_LIMIT = 20.0  # As in RLlib's policy head.

Activation = Literal["tanh", "relu"]


class Layer(Record):
    weight: Table32
    """A row for each output, a column for each input."""
    bias: Vector32


class Policy(Record):
    """Scaled observations pass through `layers`; tanh maps the first outputs onto the action ranges."""

    signature: Signature
    layers: tuple[Layer, ...] = Field(min_length=1, max_length=64)
    activation: Activation
    """Follows every layer but the last."""
    noise_std: NonNegativeFloat | None = None
    """How the policy explores.

    None (PPO): the network gives a mean and then a log standard deviation for each action, and the sample is
    drawn before the tanh. A number (DDPG, TD3): the network gives only means, and Gaussian noise of this size
    is added after the tanh, where the action's range is [-1, 1].
    """

    @model_validator(mode="after")
    def _check(self) -> Self:
        width = len(self.signature.observations)
        for number, layer in enumerate(self.layers):
            if layer.weight.shape != (len(layer.bias), width):
                raise ValueError(f"layer {number} does not fit its {width} inputs")
            width = len(layer.bias)
        outputs = len(self.signature.actions) * (2 if self.noise_std is None else 1)
        if width != outputs:
            raise ValueError(f"the network has {width} outputs and needs {outputs}")
        return self

    @cached_property
    def hash(self) -> str:
        """Sixteen hex digits that change with anything that changes the policy's actions."""
        description = self.model_dump(exclude={"layers": True, "signature": {"rewards"}}, exclude_defaults=True)
        digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
        for layer in self.layers:
            digest.update(layer.weight.data)
            digest.update(layer.bias.data)
        return digest.hexdigest()[:16]
