"""Proximal policy optimisation: episodes in, a better policy out."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.utils.postprocessing.value_predictions import compute_value_targets
from torch import Tensor, nn

from xilrl.master.learners.fused import Adam
from xilrl.master.learners.fused_ppo import FusedPpoLearner
from xilrl.master.learners.layers import linear_layers, read_layers
from xilrl.master.learners.rewards import updated_scale, weighted_rewards
from xilrl.policies.inputs import network_inputs
from xilrl.protocol.episode import Episode
from xilrl.protocol.policy import LOG_STD_LIMIT, Policy
from xilrl.protocol.record import Floats, Floats32
from xilrl.protocol.signature import Signature
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.config import Config, Ppo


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


def spaces(signature: Signature) -> dict[str, tuple[Box, Box]]:
    observations, actions = (
        Box(-np.inf, np.inf, (len(part),)) for part in (signature.observations, signature.actions)
    )
    return {DEFAULT_MODULE_ID: (observations, actions)}


def value_targets(
    episode: Episode, rewards: Floats, values: Floats32, gamma: float, gae_lambda: float
) -> Floats32:
    """`values` includes the final state's, which counts only where the episode could have gone on."""
    last = np.arange(episode.steps + 1) == episode.steps - 1
    targets: Floats32 = compute_value_targets(
        values=values.astype(np.float64),
        rewards=np.append(rewards, 0.0),
        terminateds=last & (episode.ending in ("failed", "terminated")),
        truncateds=last,
        gamma=gamma,
        lambda_=gae_lambda,
    )
    return targets[:-1]


class PpoLearner:
    def __init__(self, config: Config, signature: Signature) -> None:
        assert isinstance(config.algorithm, Ppo)
        torch.set_num_threads(1)  # More gain nothing at these sizes, and would tie results to the core count.
        self._settings, self._seed, self._signature = config.algorithm, config.seed, signature
        self._factors = signature.reward_factors(config.reward)
        self._reward_scale = np.zeros(1, np.float32)
        with torch.random.fork_rng():
            torch.manual_seed(config.seed)
            self.rllib: FusedPpoLearner = rllib_config(self._settings).build_learner(spaces=spaces(signature))
            self.module = self.rllib.module[DEFAULT_MODULE_ID]
            self._actor = linear_layers(self.module.encoder.actor_encoder, self.module.pi)
            self._initialise()

    def _initialise(self) -> None:
        """Orthogonal layers, and a first policy that is plain noise around the middle of the range."""
        for layer in linear_layers(self.module):
            nn.init.orthogonal_(layer.weight, gain=0.01 if layer is self._actor[-1] else 1.0)
            nn.init.zeros_(layer.bias)
        self._actor[-1].bias.data[len(self._signature.actions) :] = math.log(self._settings.initial_std)
        self.rllib.adam = Adam.start(self.rllib.flattened.vector())

    def policy(self) -> Policy:
        return Policy(
            signature=self._signature, layers=read_layers(self._actor), activation=self._settings.activation
        )

    def learn(self, episodes: Sequence[Episode], cycle: int) -> dict[str, float]:
        settings = self._settings
        self._reward_scale[0] = updated_scale(float(self._reward_scale[0]), episodes, self._factors)
        batch = self.batch(episodes)
        # As in RLlib, minibatches run on from one shuffled epoch into the next.
        steps, rng = len(batch[Columns.OBS]), np.random.default_rng([self._seed, cycle])
        rows = math.ceil(settings.epochs * steps / settings.minibatch) * settings.minibatch
        order = np.concatenate([rng.permutation(steps) for _ in range(math.ceil(rows / steps))])[:rows]
        minibatches = torch.from_numpy(order).view(-1, settings.minibatch)
        statistics = self.rllib.fit(batch, minibatches, settings.lr * settings.lr_decay(cycle))
        return statistics | {"kl_coeff": float(self.rllib.kl_coeff)}

    @torch.no_grad()
    def batch(self, episodes: Sequence[Episode]) -> dict[str, Tensor]:
        """The columns that RLlib's loss reads. Rewards are scaled so that values are near 1."""
        gamma = self._settings.gamma
        scale = (1 - gamma) / (float(self._reward_scale[0]) or 1.0)
        inputs = [network_inputs(self._signature, episode.observations) for episode in episodes]
        all_values = self.module.compute_values(
            {Columns.OBS: torch.from_numpy(np.concatenate(inputs))}
        ).numpy()
        values = np.split(all_values, np.cumsum([len(rows) for rows in inputs[:-1]]))
        targets = [
            value_targets(episode, rewards * scale, value, gamma, self._settings.gae_lambda)
            for episode, rewards, value in zip(
                episodes, weighted_rewards(episodes, self._factors, gamma), values, strict=True
            )
        ]
        columns = {
            Columns.OBS: [rows[:-1] for rows in inputs],
            Columns.ACTIONS: [episode.sampled for episode in episodes],
            Columns.ACTION_DIST_INPUTS: [episode.distribution for episode in episodes],
            Columns.VALUE_TARGETS: targets,
            Columns.ADVANTAGES: [target - value[:-1] for target, value in zip(targets, values, strict=True)],
        }
        batch = {
            name: torch.from_numpy(np.concatenate(parts, dtype=np.float32)) for name, parts in columns.items()
        }
        advantages = batch[Columns.ADVANTAGES]
        batch[Columns.ADVANTAGES] = (advantages - advantages.mean()) / max(
            float(advantages.std(correction=0)), 1e-4
        )
        behaviour = self.module.get_exploration_action_dist_cls().from_logits(
            batch[Columns.ACTION_DIST_INPUTS]
        )
        batch[Columns.ACTION_LOGP] = behaviour.logp(batch[Columns.ACTIONS])
        return batch

    def state(self) -> dict[str, Floats32]:
        tensors = self.rllib.adam._asdict() | {"kl_coeff": self.rllib.kl_coeff.detach().view(1)}
        return {name: tensor.numpy().copy() for name, tensor in tensors.items()} | {
            "reward_scale": self._reward_scale.copy()
        }

    def restore(self, state: dict[str, Floats32]) -> None:
        self._load(Adam(*(torch.tensor(state[name]) for name in Adam._fields)))
        self.rllib.kl_coeff.data.fill_(float(state["kl_coeff"][0]))
        self._reward_scale = state["reward_scale"].copy()

    def adopt(self, parent: Checkpoint) -> None:
        self._load(Adam.start(torch.tensor(parent.learner["parameters"])))

    def _load(self, adam: Adam) -> None:
        self.rllib.adam = adam
        self.rllib.flattened.load(adam.parameters)
