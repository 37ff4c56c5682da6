"""Proximal policy optimisation: episodes in, a better policy out."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from torch import Tensor, nn

from xilrl.config.schema import Config, Ppo
from xilrl.learning.advantages import leave_one_out, value_targets
from xilrl.learning.batch import Batch
from xilrl.learning.fused import Adam, diverged
from xilrl.learning.fused_ppo import FusedPpoLearner
from xilrl.learning.layers import convert_critic, copy_actor, linear_layers, read_layers
from xilrl.learning.learner import Learner
from xilrl.learning.parent import Parent, critic_fits, critic_only_cycles
from xilrl.learning.rewards import updated_scale, weighted_rewards
from xilrl.learning.rllib import build_seeded
from xilrl.learning.shaping import (
    affordable_weight,
    calibrated,
    excused_correction,
    next_share,
    offset_costs,
    travel_costs,
    travel_price,
)
from xilrl.learning.steering import Prices
from xilrl.learning.thresholds import mark_thresholds
from xilrl.policies.inputs import network_inputs
from xilrl.protocol.policy import LOG_STD_LIMIT, Policy, heads
from xilrl.protocol.record import Floats, Floats32
from xilrl.protocol.signature import Signature

_TRUST_REGION = 5
"""The largest KL divergence of one update, in `kl_target`s."""
_RETREAT, _MOST_ATTEMPTS = 0.4, 30
_LARGEST_LR_FACTOR = 10.0
_LEAST_DECAY = 0.2  # Of the KL target and the noise, so that a run that is given more steps still learns.


def rllib_config(settings: Ppo) -> Any:
    model = DefaultModelConfig(
        fcnet_hiddens=settings.hidden,
        fcnet_activation=settings.activation,
        vf_share_layers=False,
        log_std_clip_param=LOG_STD_LIMIT,
    )
    return (
        PPOConfig()
        .rl_module(model_config=model)
        .learners(learner_class=FusedPpoLearner, learner_config_dict={"compile": bool(settings.compile)})
        .training(
            lr=settings.lr,
            gamma=settings.gamma,
            lambda_=settings.gae_lambda,
            clip_param=settings.clip,
            kl_coeff=settings.kl_coeff,
            kl_target=settings.kl_target,
            vf_loss_coeff=settings.value_coeff,
            entropy_coeff=settings.entropy_coeff,
            vf_clip_param=math.inf,  # RLlib's default of 10 leaves the critic blind to failures.
        )
    )


def _single(value: float) -> float:
    """As a checkpoint holds it, so that a resumed run goes on exactly."""
    return float(np.float32(value))


class PpoLearner(Learner):
    def __init__(self, config: Config, signature: Signature) -> None:
        assert isinstance(config.algorithm, Ppo)
        super().__init__(config, signature)
        self._settings = config.algorithm
        # RLlib's distribution has the continuous actions first.
        self._sample_order = np.argsort([action.discrete for action in signature.actions], kind="stable")
        self._deviations = [head.log_std for head in heads(signature, learned_std=True) if head.log_std >= 0]
        self._reward_scale = 0.0
        self._critic_only_cycles = 0
        self._lr_factor = 1.0
        self._travel_price, self._price_share = travel_price(config, signature), 0.0
        self._required_travel_price = 0.0
        self._travel_target, self._recent_travel = _single(self._settings.travel_target or 0), 0.0
        self.rllib: FusedPpoLearner = build_seeded(rllib_config(self._settings), signature, config.seed)
        self.module = self.rllib.module[DEFAULT_MODULE_ID]
        self._actor = linear_layers(self.module.encoder.actor_encoder, self.module.pi)
        actor = {id(parameter) for layer in self._actor for parameter in layer.parameters()}
        self._in_critic = torch.cat([torch.full((p.numel(),), id(p) not in actor) for p in self.module.parameters()])
        self._frozen = torch.cat([self._fixed_deviations(p).flatten() for p in self.module.parameters()])
        self._initialise()

    def _fixed_deviations(self, parameter: Tensor) -> Tensor:
        """What depends on the noise's size is the same in both episodes of a pair, so they tell nothing about it."""
        fixed = torch.zeros_like(parameter, dtype=torch.bool)
        if self._settings.paired and any(parameter is own for own in self._actor[-1].parameters()):
            fixed[self._deviations] = True
        return fixed

    def _initialise(self) -> None:
        """Orthogonal layers, and a first policy that is plain noise around the middle of the range."""
        generator = torch.Generator().manual_seed(self._seed)
        for layer in linear_layers(self.module):
            nn.init.orthogonal_(layer.weight, gain=0.01 if layer is self._actor[-1] else 1.0, generator=generator)
            nn.init.zeros_(layer.bias)
        for encoder in (self.module.encoder.actor_encoder, self.module.encoder.critic_encoder):
            mark_thresholds(linear_layers(encoder)[0], self._signature)
        if self._signature.is_residual:  # It starts as exactly the reference.
            nn.init.zeros_(self._actor[-1].weight)
        self._actor[-1].bias.data[self._deviations] = math.log(self._settings.initial_std)
        self._load(Adam.start(self.rllib.flattened.vector()))

    def _set_noise(self, std: float) -> None:
        last = self._actor[-1]
        last.weight.data[self._deviations], last.bias.data[self._deviations] = 0, math.log(std)
        self.rllib.adam = self.rllib.adam._replace(parameters=self.rllib.flattened.vector())

    def policy(self) -> Policy:
        return Policy(signature=self._signature, layers=read_layers(self._actor), activation=self._settings.activation)

    def learn(self, batch: Batch, cycle: int) -> dict[str, float]:
        rng, decay = np.random.default_rng([self._seed, cycle, 0, 2]), self._settings.lr_decay(cycle)
        largest_kl = _TRUST_REGION * self._settings.kl_target
        return self.update(batch, rng, decay, actor_learns=cycle > self._critic_only_cycles, largest_kl=largest_kl)

    def update(
        self, batch: Batch, rng: np.random.Generator, decay: float, *, actor_learns: bool, largest_kl: float = math.inf
    ) -> dict[str, float]:
        """`decay` is the factor on the learning rate."""
        settings = self._settings
        self._reward_scale = updated_scale(self._reward_scale, batch.episodes, self._factors)
        columns = self.columns(batch, self._travel_costs(batch))
        # As in RLlib, minibatches run on from one shuffled epoch into the next.
        steps = len(columns[Columns.OBS])
        rows = math.ceil(settings.epochs * steps / settings.minibatch) * settings.minibatch
        order = np.concatenate([rng.permutation(steps) for _ in range(math.ceil(rows / steps))])[:rows]
        minibatches = torch.from_numpy(order).view(-1, settings.minibatch)
        lr = (self._in_critic | actor_learns) * ~self._frozen * settings.lr
        if settings.adaptive_lr:
            statistics = self._fit_to_target(columns, minibatches, lr, settings.kl_target * max(decay, _LEAST_DECAY))
        else:
            statistics, _ = self._fit(columns, minibatches, lr * decay, largest_kl)
        if settings.paired:  # What is best amid much noise is not best without any.
            self._set_noise(settings.initial_std * max(decay, _LEAST_DECAY))
        if self._travel_price:
            statistics["travel_price"] = self._price_share * self._travel_price
        return statistics | {"kl_coeff": float(self.rllib.kl_coeff)}

    def _fit_to_target(
        self, columns: dict[str, Tensor], minibatches: Tensor, lr: Tensor, target: float
    ) -> dict[str, float]:
        """A policy with little noise and high gains needs a learning rate that is a thousand times below another's."""
        adapted = torch.where(self._in_critic, lr, self._lr_factor * lr)
        statistics, retreat = self._fit(columns, minibatches, adapted, _TRUST_REGION * target)
        if lr[~self._in_critic].any():
            change = min(max(math.sqrt(target / max(statistics["kl"], 1e-12)), 0.5), 1.5)
            self._lr_factor = _single(min(self._lr_factor * retreat * change, _LARGEST_LR_FACTOR))
        return statistics | {"lr": self._lr_factor * self._settings.lr}

    def _fit(
        self, columns: dict[str, Tensor], minibatches: Tensor, lr: Tensor, largest_kl: float
    ) -> tuple[dict[str, float], float]:
        """An update that moves the policy too far is done again, with the actor's `lr` times the factor returned.

        Clipping does not bound an update: where an advantage is negative, the ratio counts in full. One rare, large
        cost can so give a gradient of a thousand times the usual size. That throws the actor off, and stays in Adam's
        second moment, which then slows the recovery for thousands of steps. The KL rule answers only afterwards.
        """
        start = self.rllib.adam
        for attempt in range(_MOST_ATTEMPTS):
            statistics = self.rllib.fit(columns, minibatches, lr)
            # The first figure is free. It is against the minion's distribution, which a rig may round differently.
            if (
                statistics["kl"] <= largest_kl
                or self.rllib.kl_from(start.parameters, columns[Columns.OBS]) <= largest_kl
            ):
                return statistics, _RETREAT**attempt
            self._load(start)
            lr = torch.where(self._in_critic, lr, _RETREAT * lr)
        raise diverged()

    @torch.no_grad()
    def columns(self, batch: Batch, travel: list[Floats] | None = None) -> dict[str, Tensor]:
        """What RLlib's loss reads. Rewards are scaled so that values are near 1."""
        episodes, gamma = batch.episodes, self._settings.gamma
        scale = (1 - gamma) / (self._reward_scale or 1.0)
        rewards = weighted_rewards(episodes, self._factors, gamma)
        if prices := self._settings.offset_prices:
            rewards = [r - offset_costs(e, self._signature, prices) for e, r in zip(episodes, rewards, strict=True)]
        if (column := self._signature.correction_column) is not None:
            excused = (self._factors[column] * excused_correction(e, self._signature) for e in episodes)
            rewards = [reward - part for reward, part in zip(rewards, excused, strict=True)]
        inputs = [network_inputs(self._signature, episode) for episode in episodes]
        all_values = self.module.compute_values({Columns.OBS: torch.from_numpy(np.concatenate(inputs))}).numpy()
        values = np.split(all_values, np.cumsum([len(rows) for rows in inputs[:-1]], dtype=int))
        targets = [
            value_targets(episode, reward * scale, value, gamma, self._settings.gae_lambda)
            for episode, reward, value in zip(episodes, rewards, values, strict=True)
        ]
        gains = [target - value[:-1] for target, value in zip(targets, values, strict=True)]
        compared: Sequence[Floats | Floats32] = leave_one_out(gains, batch.scenarios)
        if travel is not None:
            weight = min(scale, affordable_weight(travel, compared))
            compared = [gain - weight * cost for gain, cost in zip(compared, travel, strict=True)]
        parts: dict[str, Sequence[Floats | Floats32]] = {
            Columns.OBS: [rows[:-1] for rows in inputs],
            Columns.ACTIONS: [episode.sampled[:, self._sample_order] for episode in episodes],
            Columns.ACTION_DIST_INPUTS: [episode.distribution for episode in episodes],
            Columns.VALUE_TARGETS: targets,
            Columns.ADVANTAGES: compared,
        }
        columns = {name: torch.from_numpy(np.concatenate(part, dtype=np.float32)) for name, part in parts.items()}
        advantages = columns[Columns.ADVANTAGES]
        columns[Columns.ADVANTAGES] = (advantages - advantages.mean()) / max(float(advantages.std(correction=0)), 1e-4)
        behaviour = self.module.get_exploration_action_dist_cls().from_logits(columns[Columns.ACTION_DIST_INPUTS])
        columns[Columns.ACTION_LOGP] = behaviour.logp(self.rllib.by_subspace(columns[Columns.ACTIONS]))
        return columns

    def charge(self, prices: Prices) -> None:
        """Pairs show the travel without the noise, so that is where its price is charged."""
        super().charge(prices)
        continuous = not any(action.discrete for action in self._signature.actions)
        for column, term in enumerate(self._signature.rewards):
            if self._settings.paired and continuous and term.source == "travel" and term.of is None:
                self._required_travel_price = self._stated_factors[column] - self._factors[column]
                self._factors[column] = self._stated_factors[column]

    def travelled(self, ratio: float) -> None:
        if self._recent_travel:
            self._travel_target = _single(calibrated(self._travel_target, self._recent_travel, ratio))

    def _travel_costs(self, batch: Batch) -> list[Floats] | None:
        """At the price that this batch's travel calls for."""
        if not (self._travel_price or self._required_travel_price):
            return None
        costs, travel = travel_costs(batch, self._signature)
        if self._travel_price and travel is not None:
            self._recent_travel = _single((2 * (self._recent_travel or travel) + travel) / 3)
            self._price_share = _single(next_share(self._price_share, travel, self._travel_target))
        price = self._required_travel_price or self._price_share * self._travel_price
        return [2 * price * cost for cost in costs]  # A pair's difference is twice.

    def state(self) -> dict[str, Floats32]:
        numbers = {
            "kl_coeff": float(self.rllib.kl_coeff),
            "reward_scale": self._reward_scale,
            "critic_only_cycles": self._critic_only_cycles,
            "lr_factor": self._lr_factor,
            "price_share": self._price_share,
            "travel_target": self._travel_target,
            "recent_travel": self._recent_travel,
        }
        return self.rllib.adam.arrays() | {name: np.array([value], np.float32) for name, value in numbers.items()}

    def restore(self, state: dict[str, Floats32]) -> None:
        self._load(Adam.from_arrays(state))
        self.rllib.kl_coeff.data.fill_(float(state["kl_coeff"][0]))
        self._reward_scale = float(state["reward_scale"][0])
        self._critic_only_cycles = int(state["critic_only_cycles"][0])
        self._lr_factor = float(state.get("lr_factor", [1])[0])
        self._price_share = float(state.get("price_share", [0])[0])
        self._travel_target = float(state.get("travel_target", [0])[0])
        self._recent_travel = float(state.get("recent_travel", [0])[0])

    def adopt(self, parent: Parent) -> None:
        if critic_fits(parent, self._config):
            self.rllib.flattened.load(torch.tensor(parent.learner["parameters"]))
            convert_critic(self.module.encoder.critic_encoder, parent.policy.signature, self._signature)
        copy_actor(parent.policy, self._signature, self._actor)
        self._load(Adam.start(self.rllib.flattened.vector()))
        self._critic_only_cycles = critic_only_cycles(parent, self._config)

    def _load(self, adam: Adam) -> None:
        self.rllib.adam = adam
        self.rllib.flattened.load(adam.parameters)
