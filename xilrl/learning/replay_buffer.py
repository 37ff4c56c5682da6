"""The transitions that an off-policy learner draws from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from xilrl.learning.rewards import weighted_rewards
from xilrl.policies.inputs import network_inputs
from xilrl.protocol.episode import Episode
from xilrl.protocol.record import Floats, Floats32
from xilrl.protocol.signature import Signature


class Transitions(NamedTuple):
    observations: Tensor
    actions: Tensor
    """As sampled, in [-1, 1]. The limits belong to the environment."""
    rewards: Tensor
    """The discounted sum up to `next_observations`."""
    discounts: Tensor
    """What the value of `next_observations` counts for: nothing where the episode could not have gone on."""
    next_observations: Tensor


def transition_rows(signature: Signature, episode: Episode, rewards: Floats, gamma: float, horizon: int) -> Floats32:
    """A row for each step, with the columns of `Transitions`, looking up to `horizon` steps ahead."""
    inputs, steps = network_inputs(signature, episode), np.arange(episode.steps)
    ahead = np.minimum(steps + horizon, episode.steps)
    sums = _discounted(rewards, gamma, horizon)
    discounts = gamma ** (ahead - steps) * ~((ahead == episode.steps) & episode.terminal)
    return np.column_stack([inputs[:-1], episode.sampled, sums, discounts, inputs[ahead]]).astype(np.float32)


def _discounted(rewards: Floats, gamma: float, horizon: int) -> Floats:
    return np.correlate(np.append(rewards, np.zeros(horizon - 1)), gamma ** np.arange(horizon))


class ReplayBuffer:
    def __init__(
        self,
        signature: Signature,
        factors: Floats,
        gamma: float,
        horizon: int,
        capacity: int,
        surcharges: Sequence[Floats] = (),
    ) -> None:
        """`surcharges` are further factors, which count by the `prices` that hold when a row is drawn."""
        self._signature, self._factors, self._gamma, self._horizon = signature, factors, gamma, horizon
        observations = len(signature.observations)
        self._widths = [observations, len(signature.actions), 1, 1, observations]
        self._rows = torch.empty(capacity, sum(self._widths))  # Memory is taken only as it is filled.
        self._surcharges, self._charged = surcharges, torch.empty(capacity, len(surcharges))
        self.prices = torch.zeros(len(surcharges))
        self.steps = 0
        """All that were ever added."""
        self.newest_steps = 0

    def add(self, episodes: Sequence[Episode], first_step: int) -> None:
        """`first_step` steps came before them, which decides their rows."""
        rewards = weighted_rewards(episodes, self._factors, self._gamma)
        rows = [
            transition_rows(self._signature, episode, reward, self._gamma, self._horizon)
            for episode, reward in zip(episodes, rewards, strict=True)
        ]
        capacity, end_step = len(self._rows), first_step + sum(episode.steps for episode in episodes)
        places = torch.arange(first_step, end_step)[-capacity:] % capacity
        self._rows[places] = torch.from_numpy(np.concatenate(rows)[-capacity:])
        for column, factors in enumerate(self._surcharges):
            sums = [
                _discounted(r, self._gamma, self._horizon) for r in weighted_rewards(episodes, factors, self._gamma)
            ]
            self._charged[places, column] = torch.from_numpy(np.concatenate(sums, dtype=np.float32)[-capacity:])
        self.steps, self.newest_steps = end_step, end_step - first_step

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        size = min(self.steps, len(self._rows))
        rows = self._rows.index_select(0, places := torch.randint(size, (count,), generator=generator))
        if self._surcharges:
            rows[:, sum(self._widths[:2])] += self._charged.index_select(0, places) @ self.prices
        return rows

    def split(self, rows: Tensor) -> Transitions:
        return Transitions(*rows.split(self._widths, dim=1))
