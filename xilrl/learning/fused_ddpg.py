"""The update of DDPG (Lillicrap et al. 2016) and TD3 (Fujimoto et al. 2018), as an RLlib learner."""

from collections.abc import Callable
from typing import Any

import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from torch import Tensor

from xilrl.config.schema import OffPolicy
from xilrl.learning.fused import Adam, Flattened, Fused
from xilrl.learning.replay_buffer import ReplayBuffer
from xilrl.learning.rllib import OwnOptimiser

_SATURATION = 2.5  # Beyond this, tanh is within 1.3 % of its limit and has almost no gradient.


class FusedDdpgLearner(OwnOptimiser, TorchLearner):  # type: ignore[misc]
    def build(self) -> None:
        super().build()
        self.networks = self.module[DEFAULT_MODULE_ID]
        self._settings: OffPolicy = self.networks.model_config["settings"]
        self.flat_actor, self.flat_critics = Flattened(self.networks.actor), Flattened(self.networks.critics)
        self.actor, self.critics = Adam.start(self.flat_actor.vector()), Adam.start(self.flat_critics.vector())
        self.target_actor, self.target_critics = self.actor.parameters, self.critics.parameters
        self._fused_critic_step = Fused(self._critic_step, compiled=bool(self._settings.compile))
        self._fused_actor_step = Fused(self._actor_step, compiled=bool(self._settings.compile))

    def fit(
        self, buffer: ReplayBuffer, updates: int, scale: float, lrs: tuple[float, float], generator: torch.Generator
    ) -> dict[str, float]:
        """`scale` multiplies the rewards, and `lrs` are the actor's and the critics'."""
        settings, self._split = self._settings, buffer.split
        reward_scale, actor_lr, critic_lr = torch.tensor([scale, *lrs])
        noise_shape = (settings.minibatch, *self.networks.action_space.shape)
        loss = value = torch.tensor(torch.nan)
        actor_before, critics_before = self.actor, self.critics
        for update in range(1, updates + 1):
            rows, noise = buffer.sample(settings.minibatch, generator), torch.randn(noise_shape, generator=generator)
            targets = self.target_actor, self.target_critics
            *critics, loss = self._fused_critic_step(rows, noise, reward_scale, critic_lr, *targets, *self.critics)
            self.critics = Adam(*critics)
            if update % settings.actor_every == 0:
                *actor, self.target_actor, self.target_critics, value = self._fused_actor_step(
                    rows, actor_lr, *targets, self.critics.parameters, *self.actor
                )
                self.actor = Adam(*actor)
        self.critics.require_progress(critics_before, updates / 2)
        self.actor.require_progress(actor_before, updates // settings.actor_every / 2)
        return {"critic_loss": float(loss), "q_value": float(value) / scale}

    def compute_loss_for_module(self, *, batch: dict[str, Tensor], **_: Any) -> Tensor:
        """The critics' squared Bellman error."""
        values: Tensor = self.networks.q_values(batch[Columns.OBS], batch[Columns.ACTIONS])
        return (values - batch[Columns.VALUE_TARGETS]).square().mean(dim=0).sum()

    def _critic_step(
        self, rows: Tensor, noise: Tensor, scale: Tensor, lr: Tensor, *state: Tensor
    ) -> tuple[Tensor, ...]:
        target_actor, target_critics, critics = state[0], state[1], Adam(*state[2:])
        observations, actions, rewards, discounts, next_observations = self._split(rows)
        blur = (self._settings.target_noise_std * noise).clamp(-0.5, 0.5)
        next_actions = (self._act(target_actor, next_observations)[Columns.ACTIONS] + blur).clamp(-1, 1)
        next_values = self._value(target_critics, next_observations, next_actions).amin(dim=1, keepdim=True)
        targets = scale * rewards + discounts * next_values
        batch = {Columns.OBS: observations, Columns.ACTIONS: actions, Columns.VALUE_TARGETS: targets}
        critics, loss = critics.minimise(self._with_critics(lambda: self.compute_loss_for_module(batch=batch)), lr)
        return *critics, loss

    def _actor_step(self, rows: Tensor, lr: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        (target_actor, target_critics, critics), actor = state[:3], Adam(*state[3:])
        observations, tau = self._split(rows).observations, self._settings.tau

        def loss(parameters: Tensor) -> Tensor:
            outputs = self._act(parameters, observations)
            value = self._value(critics, observations, outputs[Columns.ACTIONS])[:, 0].mean()
            stuck = (outputs[Columns.ACTION_DIST_INPUTS].abs() - _SATURATION).relu().square().mean()
            return self._settings.saturation_coeff * stuck - value

        actor, cost = actor.minimise(loss, lr)
        return *actor, target_actor.lerp(actor.parameters, tau), target_critics.lerp(critics, tau), -cost

    def _act(self, parameters: Tensor, observations: Tensor) -> dict[str, Tensor]:
        forward: Callable[[Any], dict[str, Tensor]] = self.networks.forward_train
        return self.flat_actor.using(parameters, lambda: forward({Columns.OBS: observations}))

    def _value(self, parameters: Tensor, observations: Tensor, actions: Tensor) -> Tensor:
        return self._with_critics(lambda: self.networks.q_values(observations, actions))(parameters)

    def _with_critics(self, function: Callable[[], Tensor]) -> Callable[[Tensor], Tensor]:
        return lambda parameters: self.flat_critics.using(parameters, function)
