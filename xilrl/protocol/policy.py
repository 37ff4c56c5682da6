"""A trained controller, as plain data."""

import hashlib
import json
from functools import cached_property
from typing import Literal, NamedTuple, Self

from pydantic import Field, NonNegativeFloat, model_validator

from xilrl.protocol.record import Record, Table32, Vector32
from xilrl.protocol.signature import Signature

LOG_STD_LIMIT = 20.0  # As in RLlib's policy head.

Activation = Literal["tanh", "relu"]


class Layer(Record):
    weight: Table32
    """A row for each output, a column for each input."""
    bias: Vector32


class Head(NamedTuple):
    """Which of a network's outputs belong to one action."""

    first: int
    """Its mean, or the first of its logits."""
    log_std: int
    """-1 where it has none."""
    levels: int
    """How many logits it has: 0 for a continuous action."""


def heads(signature: Signature, *, learned_std: bool) -> list[Head]:
    continuous = sum(not action.discrete for action in signature.actions)
    found, means, logits = [], 0, continuous * (1 + learned_std)
    for action in signature.actions:
        if action.discrete:
            found.append(Head(logits, -1, action.levels))
            logits += action.levels
        else:
            found.append(Head(means, continuous + means if learned_std else -1, 0))
            means += 1
    return found


def output_count(signature: Signature, *, learned_std: bool) -> int:
    return sum(action.levels or 1 + learned_std for action in signature.actions)


class Policy(Record):
    """Scaled observations pass through `layers`.

    The outputs are a mean for each continuous action, which tanh maps onto its range; with PPO a log standard
    deviation for each of those; and for each discrete action a logit for each of its values.
    """

    signature: Signature
    layers: tuple[Layer, ...] = Field(min_length=1, max_length=64)
    activation: Activation
    """Follows every layer but the last."""
    noise_std: NonNegativeFloat | None = None
    """How the policy explores.

    None (PPO): the sample is drawn before the tanh. A number (DDPG, TD3): Gaussian noise of this size is added after
    the tanh, where the action's range is [-1, 1].
    """

    @model_validator(mode="after")
    def _check(self) -> Self:
        width = len(self.signature.observations)
        for number, layer in enumerate(self.layers):
            if layer.weight.shape != (len(layer.bias), width):
                raise ValueError(f"layer {number} does not fit its {width} inputs")
            width = len(layer.bias)
        outputs = output_count(self.signature, learned_std=self.noise_std is None)
        if width != outputs:
            raise ValueError(f"the network has {width} outputs and needs {outputs}")
        return self

    @cached_property
    def heads(self) -> list[Head]:
        return heads(self.signature, learned_std=self.noise_std is None)

    @cached_property
    def hash(self) -> str:
        """Sixteen hex digits that change with anything that changes the policy's actions."""
        description = self.model_dump(exclude={"layers": True, "signature": {"rewards"}}, exclude_defaults=True)
        digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
        for layer in self.layers:
            digest.update(layer.weight.data)
            digest.update(layer.bias.data)
        return digest.hexdigest()[:16]
