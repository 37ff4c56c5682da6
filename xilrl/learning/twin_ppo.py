"""PPO for plants whose time is dear: after each cycle it fits a twin to the episodes so far, and learns in that."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from xilrl.learning.batch import Batch
from xilrl.learning.compliance import Compliance
from xilrl.learning.fused import Adam
from xilrl.learning.layers import copy_actor
from xilrl.learning.ppo import PpoLearner
from xilrl.learning.rewards import weighted_rewards
from xilrl.learning.steering import term_sizes
from xilrl.learning.twin.aims import Aims
from xilrl.learning.twin.twin import Twin
from xilrl.policies.conversion import exploring_widely, with_exploration, with_softer_odds
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Exploration
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats, Floats32

_HALVINGS = 3  # Of the learning rate within a cycle, so that the policy for the plant is a settled one.
_ROUNDS_PER_REHEARSAL, _ROUNDS_PER_STEERING = 10, 3
_LEAST_DEPARTURES = 0.1  # Of the steps: those in which a discrete action is not its likeliest value.


class _Candidate(NamedTuple):
    excess: float
    cost: float
    state: dict[str, Floats32]


class TwinPpoLearner(PpoLearner):
    """The twin is fitted anew to each batch, so a checkpoint needs nothing of it."""

    _validated: tuple[Policy, Sequence[Compliance]] | None = None

    def explorer(self) -> Policy:
        std = self._config.twin.exploration
        return with_exploration(self.policy(), std) if std else exploring_widely(self.policy())

    def learn(self, batch: Batch, cycle: int) -> dict[str, float]:
        """`batch` has the episodes of all cycles. The policy stays as it is unless the twin shows a better one."""
        rng, rounds = np.random.default_rng([self._seed, cycle, 0, 3]), self._config.twin.rounds
        steps = self._config.twin.steps_per_round or 2 * self._settings.steps_per_cycle
        generator = torch.Generator().manual_seed(int(rng.integers(2**32)))
        twin = Twin(self._signature, self._config.twin, batch.episodes, batch.inherited, generator, self._config.reward)

        aims = Aims.of(*self._validated, partial(twin.rehearsal, steps=2 * steps)) if self._validated else Aims()

        def scored(episodes: list[Episode]) -> _Candidate:
            rewards = weighted_rewards(episodes, self._stated_factors, self._settings.gamma)
            excess = sum(max(one.excess(margins=1), 0.0) for one in aims.compliance(episodes))
            return _Candidate(excess, -float(np.concatenate(rewards).sum()), self.state())

        candidates = [scored(rehearsal := twin.rehearsal(self.policy(), 2 * steps))]
        self._start_afresh(rehearsal)
        pairs = Exploration(smoothing=self._settings.noise_smoothing) if self._settings.paired else None
        between = _ROUNDS_PER_STEERING if aims.anchors else _ROUNDS_PER_REHEARSAL
        for number in range(1, rounds + 1):
            decay = self._settings.lr_decay(cycle) * 0.5 ** (_HALVINGS * (number - 1) / rounds)
            actor_learns = (cycle - 1) * rounds + number > self._critic_only_cycles
            practice = twin.batch(self.policy(), steps, rng, pairs)
            statistics = self.update(practice, rng, decay, actor_learns=actor_learns)
            if (rounds - number) % between == 0 and (aims.anchors or 2 * number > rounds):
                candidates.append(scored(rehearsal := twin.rehearsal(self.policy(), 2 * steps)))
                if aims.anchors:
                    self.steer(aims.compliance(rehearsal), term_sizes([*practice.episodes, *rehearsal]))
        self.restore(min(candidates, key=lambda candidate: candidate[:2]).state)
        return statistics | {"twin_steps": twin.steps, "twin_unexplained": twin.unexplained}

    def calibrate(self, policy: Policy, compliance: Sequence[Compliance]) -> None:
        self._validated = policy, compliance

    def _start_afresh(self, rehearsal: list[Episode]) -> None:
        """A settled agent explores too little to leave its habits, and its KL penalty has faded with its steps."""
        policy = with_exploration(self.policy(), self._settings.initial_std)
        policy = with_softer_odds(policy, _softening(policy, np.concatenate([e.distribution for e in rehearsal])))
        copy_actor(policy, self._signature, self._actor)
        self._load(Adam.start(self.rllib.flattened.vector()))
        self.rllib.kl_coeff.data.fill_(self._settings.kl_coeff)


def _softening(policy: Policy, outputs: Floats) -> float:
    """The largest power of two on the logits under which the discrete actions depart often enough from their habits."""
    logits = [outputs[:, head.first : head.first + head.levels] for head in policy.heads if head.levels]
    behind = [table - table.max(axis=1, keepdims=True) for table in logits]
    factor = 1.0
    while behind and np.mean([1 - 1 / np.exp(factor * table).sum(axis=1) for table in behind]) < _LEAST_DEPARTURES:
        factor /= 2
    return factor
