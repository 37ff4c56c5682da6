"""PPO for plants whose time is dear: after each cycle it fits a twin to the episodes so far, and learns in that."""

import numpy as np
import torch

from xilrl.learning.batch import Batch
from xilrl.learning.fused import Adam
from xilrl.learning.layers import copy_actor
from xilrl.learning.ppo import PpoLearner
from xilrl.learning.rewards import weighted_rewards
from xilrl.learning.twin.twin import Twin
from xilrl.policies.conversion import WIDE_STD, with_exploration
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats32

_HALVINGS = 3  # Of the learning rate within a cycle, so that the policy for the plant is a settled one.
_ROUNDS_PER_REHEARSAL = 10


class TwinPpoLearner(PpoLearner):
    """The twin is fitted anew to each batch, so a checkpoint needs nothing of it."""

    def explorer(self) -> Policy:
        return with_exploration(self.policy(), self._config.twin.exploration or WIDE_STD)

    def learn(self, batch: Batch, cycle: int) -> dict[str, float]:
        """`batch` has the episodes of all cycles. The policy stays as it is unless the twin shows a better one."""
        rng, rounds = np.random.default_rng([self._seed, cycle, 0, 3]), self._config.twin.rounds
        steps = self._config.twin.steps_per_round or 2 * self._settings.steps_per_cycle
        generator = torch.Generator().manual_seed(int(rng.integers(2**32)))
        twin = Twin(self._signature, self._config.twin, batch.episodes, batch.inherited, generator, self._config.reward)

        def rehearsed() -> tuple[float, dict[str, Floats32]]:
            episodes = twin.rehearsal(self.policy(), 2 * steps)
            rewards = weighted_rewards(episodes, self._factors, self._settings.gamma)
            return float(np.concatenate(rewards).sum()), self.state()

        candidates = [rehearsed()]
        self._start_afresh()
        for number in range(1, rounds + 1):
            decay = self._settings.lr_decay(cycle) * 0.5 ** (_HALVINGS * (number - 1) / rounds)
            actor_learns = (cycle - 1) * rounds + number > self._critic_only_cycles
            statistics = self.update(twin.batch(self.policy(), steps, rng), rng, decay, actor_learns=actor_learns)
            if (rounds - number) % _ROUNDS_PER_REHEARSAL == 0 and 2 * number > rounds:
                candidates.append(rehearsed())
        self.restore(max(candidates, key=lambda candidate: candidate[0])[1])
        return statistics | {"twin_steps": twin.steps, "twin_unexplained": twin.unexplained}

    def _start_afresh(self) -> None:
        """A settled agent explores too little to leave its habits, and its KL penalty has faded with its steps."""
        copy_actor(with_exploration(self.policy(), self._settings.initial_std), self._signature, self._actor)
        self._load(Adam.start(self.rllib.flattened.vector()))
        self.rllib.kl_coeff.data.fill_(self._settings.kl_coeff)
