"""The networks of DDPG and TD3, which RLlib no longer has, as an RLlib module."""

from itertools import pairwise
from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from xilrl.learning.layers import perceptron
from xilrl.protocol.policy import Activation

_LAST_LAYER_SIZE = 3e-3  # As in Lillicrap et al.: actions and values start near zero.


def _network(widths: list[int], activation: Activation) -> nn.Sequential:
    linears = [nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths)]
    for parameter in linears[-1].parameters():
        nn.init.uniform_(parameter, -_LAST_LAYER_SIZE, _LAST_LAYER_SIZE)
    return perceptron(linears, activation)


class DdpgModule(TorchRLModule):  # type: ignore[misc]
    """An actor and one or two critics. Their targets are the same networks with other parameters."""

    def setup(self) -> None:
        settings = self.model_config["settings"]
        (observations,), (actions,) = self.observation_space.shape, self.action_space.shape
        self.actor = _network([observations, *settings.hidden, actions], settings.activation)
        if self.model_config["residual"]:  # It starts as exactly the reference.
            for parameter in self.actor[-1].parameters():
                nn.init.zeros_(parameter)
        self.critics = nn.ModuleList(
            _network([observations + actions, *settings.critic_hidden, 1], settings.activation)
            for _ in range(settings.critics)
        )

    def _forward(self, batch: dict[str, Tensor], **_: Any) -> dict[str, Tensor]:
        before_tanh = self.actor(batch[Columns.OBS])
        return {Columns.ACTION_DIST_INPUTS: before_tanh, Columns.ACTIONS: torch.tanh(before_tanh)}

    def q_values(self, observations: Tensor, actions: Tensor) -> Tensor:
        """A column for each critic."""
        inputs = torch.cat([observations, actions], dim=1)
        return torch.cat([critic(inputs) for critic in self.critics], dim=1)
