"""DDPG and TD3: episodes into a replay buffer, and a set number of updates for each step."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from xilrl.config.schema import Config, OffPolicy
from xilrl.learning.batch import Batch
from xilrl.learning.ddpg_module import DdpgModule
from xilrl.learning.fused import Adam
from xilrl.learning.fused_ddpg import FusedDdpgLearner
from xilrl.learning.layers import convert_critic, copy_actor, linear_layers, read_layers
from xilrl.learning.learner import Learner
from xilrl.learning.parent import Parent, critic_fits, critic_only_cycles
from xilrl.learning.replay_buffer import ReplayBuffer
from xilrl.learning.rewards import updated_scale
from xilrl.learning.rllib import build_seeded
from xilrl.learning.steering import Price, Prices, unit_surcharges
from xilrl.protocol.episode import Episode
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats32
from xilrl.protocol.signature import Signature

_WARM_UP_NOISE_STD = 1.0  # Clipped to the range, it covers all of it.


class DdpgConfig(AlgorithmConfig):  # type: ignore[misc]
    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=DdpgModule)

    def get_default_learner_class(self) -> type[FusedDdpgLearner]:
        return FusedDdpgLearner


class DdpgLearner(Learner):
    _outlier_gap = 100.0  # PPO sees a step in one cycle. From a replay buffer it pulls at the critic for good.

    def __init__(self, config: Config, signature: Signature) -> None:
        assert isinstance(config.algorithm, OffPolicy)
        super().__init__(config, signature)
        self._settings = settings = config.algorithm
        self._steered = unit_surcharges(config.requirements, signature)
        self.buffer = ReplayBuffer(
            signature, self._factors, settings.gamma, settings.horizon, settings.replay_steps, [*self._steered.values()]
        )
        rllib_config = DdpgConfig().rl_module(model_config={"settings": settings, "residual": signature.is_residual})
        self.rllib: FusedDdpgLearner = build_seeded(rllib_config, signature, config.seed)
        self._actor = linear_layers(self.rllib.networks.actor)
        self._reward_scale = 0.0
        self._warm_up_steps = settings.warm_up_steps
        self._critic_only_cycles = 0
        self._statistics: Mapping[str, float | None] = dict.fromkeys(("critic_loss", "q_value"))

    def policy(self) -> Policy:
        rllib, settings = self.rllib, self._settings
        rllib.flat_actor.load(rllib.target_actor if settings.target_acts else rllib.actor.parameters)
        layers, noise_std = read_layers(self._actor), self._noise_std()
        return Policy(signature=self._signature, layers=layers, activation=settings.activation, noise_std=noise_std)

    def charge(self, prices: Prices) -> None:
        super().charge(prices)
        self.buffer.prices = torch.tensor([prices.get(text, Price()).value for text in self._steered])

    def practise(self, cycle: int) -> None:
        if self._settings.overlap:
            self._update(cycle - 1)

    def learn(self, batch: Batch, cycle: int) -> Mapping[str, float | None]:
        self.buffer.add(batch.episodes, self.buffer.steps)
        self._reward_scale = updated_scale(self._reward_scale, batch.episodes, self._factors)
        if not self._settings.overlap:
            self._update(cycle)
        entropy = len(self._signature.actions) * math.log(self._noise_std() * math.sqrt(2 * math.pi * math.e))
        return {"entropy": entropy, **self._statistics}

    def _noise_std(self) -> float:
        return _WARM_UP_NOISE_STD if self.buffer.steps < self._warm_up_steps else self._settings.noise_std

    def _update(self, cycle: int) -> None:
        """The updates that the steps of `cycle` have earned."""
        settings = self._settings
        if cycle == 0 or self.buffer.steps < self._warm_up_steps:
            return
        decay = settings.lr_decay(cycle)
        actor_lr = settings.lr if cycle > self._critic_only_cycles else 0.0
        critic_lr = settings.lr if settings.critic_lr is None else settings.critic_lr
        seed = int(np.random.default_rng([self._seed, cycle, 0, 2]).integers(2**32))
        self._statistics = self.rllib.fit(
            self.buffer,
            updates=max(round(settings.updates_per_step * self.buffer.newest_steps), settings.actor_every),
            scale=math.sqrt(1 - settings.gamma) / (self._reward_scale or 1.0),
            lrs=(actor_lr * decay, critic_lr * decay),
            generator=torch.Generator().manual_seed(seed),
        )

    def state(self) -> dict[str, Floats32]:
        rllib = self.rllib
        return {
            **rllib.actor.arrays("actor_"),
            **rllib.critics.arrays("critics_"),
            "target_actor": rllib.target_actor.numpy().copy(),
            "target_critics": rllib.target_critics.numpy().copy(),
            "critic_shape": np.array([self._settings.critics, *self._settings.critic_hidden], np.float32),
            "reward_scale": np.array([self._reward_scale], np.float32),
            "warm_up_steps": np.array([self._warm_up_steps], np.float32),
            "critic_only_cycles": np.array([self._critic_only_cycles], np.float32),
        }

    def restore(self, state: dict[str, Floats32]) -> None:
        rllib = self.rllib
        rllib.actor, rllib.critics = Adam.from_arrays(state, "actor_"), Adam.from_arrays(state, "critics_")
        rllib.target_actor, rllib.target_critics = (torch.tensor(state[f"target_{n}"]) for n in ("actor", "critics"))
        self._reward_scale = float(state["reward_scale"][0])
        self._warm_up_steps, self._critic_only_cycles = (
            int(state["warm_up_steps"][0]),
            int(state["critic_only_cycles"][0]),
        )

    def remember(self, episodes: Sequence[Episode], first_step: int) -> None:
        self.buffer.add(episodes, first_step)

    def adopt(self, parent: Parent) -> None:
        rllib, self._warm_up_steps = self.rllib, 0
        copy_actor(parent.policy, self._signature, self._actor)
        rllib.target_actor = rllib.flat_actor.vector()
        # In the hybrid paper's HDDPG only the target actor is pretrained, and it drifts to the fresh actor.
        if not (self._settings.target_acts and parent.algorithm == "clone" and self._settings.lr):
            rllib.actor = Adam.start(rllib.target_actor)
        if critic_fits(parent, self._config):
            rllib.flat_critics.load(torch.tensor(parent.learner["critics_parameters"]))
            for critic in rllib.networks.critics:
                convert_critic(critic, parent.policy.signature, self._signature)
            rllib.target_critics = rllib.flat_critics.vector()
            rllib.critics = Adam.start(rllib.target_critics)
        self._critic_only_cycles = critic_only_cycles(parent, self._config)
