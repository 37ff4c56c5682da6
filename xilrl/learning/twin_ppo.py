"""PPO for plants whose time is dear: after each cycle it fits a twin to all stored episodes, and learns in that."""

from functools import partial

import numpy as np
import torch

from xilrl.config.schema import Config
from xilrl.learning.fused import Adam
from xilrl.learning.layers import copy_actor
from xilrl.learning.learner import Batch
from xilrl.learning.ppo import PpoLearner
from xilrl.learning.rewards import weighted_rewards
from xilrl.learning.twin.twin import Twin
from xilrl.policies.conversion import WIDE_STD, with_exploration
from xilrl.protocol.episode import Episode
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats32
from xilrl.protocol.signature import Signature
from xilrl.runs.episodes import EpisodeStore
from xilrl.runs.folder import Run
from xilrl.runs.schedule import follows_learning

_HALVINGS = 3  # Of the learning rate within a cycle, so that the policy for the plant is a settled one.
_ROUNDS_PER_REHEARSAL = 10


class TwinPpoLearner(PpoLearner):
    """The twin is fitted anew from the run's folder each time, so a checkpoint needs nothing of it."""

    def __init__(self, config: Config, signature: Signature, run: Run) -> None:
        super().__init__(config, signature)
        self._twin_settings, self._run = config.twin, run

    def explorer(self) -> Policy:
        return with_exploration(self.policy(), self._twin_settings.exploration or WIDE_STD)

    def learn(self, batch: Batch, cycle: int) -> dict[str, float]:
        """`batch` is among the stored episodes. The policy stays as it is unless the twin shows a better one."""
        rng, rounds = np.random.default_rng([self._seed, cycle, 0, 3]), self._twin_settings.rounds
        steps = self._twin_settings.steps_per_round or 2 * self._settings.steps_per_cycle
        generator = torch.Generator().manual_seed(int(rng.integers(2**32)))
        twin = Twin(self._signature, self._twin_settings, *self._recorded(cycle), generator, self._config.reward)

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
        self.restore(max(candidates, key=lambda candidate: candidate[0])[1], cycle)
        return statistics | {"twin_steps": twin.steps, "twin_unexplained": twin.unexplained}

    def _start_afresh(self) -> None:
        """A settled agent explores too little to leave its habits, and its KL penalty has faded with its steps."""
        copy_actor(with_exploration(self.policy(), self._settings.initial_std), self._signature, self._actor)
        self._load(Adam.start(self.rllib.flattened.vector()))
        self.rllib.kl_coeff.data.fill_(self._settings.kl_coeff)

    def _recorded(self, cycle: int) -> tuple[list[Episode], list[Episode]]:
        """This run's episodes and the inherited ones, in an order that does not depend on who delivered first.

        A run that was stopped in this cycle's validation has stored some of that. With it, the twin would teach
        another policy than before, and the rig would have to validate all over.
        """
        stores = EpisodeStore(self._run.episode_folder), EpisodeStore(self._run.inherited_folder)
        too_new = partial(follows_learning, run=self._run.info().id, cycle=cycle)
        newest = EpisodeStore.newest(stores, self._twin_settings.memory_steps, skips=too_new)
        found = sorted(newest, key=lambda pair: pair[1].job)
        own = [stored.episode for path, stored in found if path.parent == self._run.episode_folder]
        return own, [stored.episode for path, stored in found if path.parent != self._run.episode_folder]
