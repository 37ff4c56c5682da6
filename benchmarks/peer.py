"""One peer on one task, with a config's settings, in the peers' environment. `benchmarks.speed` calls this.

    python -m benchmarks.peer LIBRARY CONFIG ENVIRONMENTS [--target RETURN]

It prints a line of JSON after each cycle, and ends when the config or the target says so.
"""

import argparse
import json
import math
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np

import xilrl
from xilrl.config.loading import load_config
from xilrl.config.schema import Config, Ppo
from xilrl.master.schedule import VALIDATION_SEED
from xilrl.plants.cycles.library import load_cycle
from xilrl.protocol.job import Scenario


class Agent(NamedTuple):
    cycle: Callable[[], object]
    """Collect, learn and save."""
    act: Callable[[np.ndarray], np.ndarray]


def make_env(config: Config, path: str) -> gymnasium.Env:
    if config.plant.name == "pendulum":
        return gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), np.float32(-1), np.float32(1))
    return xilrl.make_env(path)


def stable_baselines(library: str, config: Config, path: str, environments: int, folder: str) -> Agent:
    """Stable-Baselines3 or SBX, which share an interface."""
    import torch
    from stable_baselines3.common.noise import NormalActionNoise
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    torch.set_num_threads(1 if max(config.algorithm.hidden) <= 64 else 2)  # Whichever is faster.
    if library == "sbx":
        import flax.linen
        import sbx as package

        activations = {"tanh": flax.linen.tanh, "relu": flax.linen.relu}
    else:
        import stable_baselines3 as package

        activations = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}

    settings, cycles = config.algorithm, [1]
    envs = DummyVecEnv([partial(make_env, config, path)] * environments)
    network = {"net_arch": settings.hidden, "activation_fn": activations[settings.activation]}
    shared = {"batch_size": settings.minibatch, "gamma": settings.gamma, "seed": config.seed}
    shared["learning_rate"] = (
        (lambda _: settings.lr * settings.lr_decay(cycles[0])) if library == "sb3" else settings.lr
    )
    if isinstance(settings, Ppo):
        model = package.PPO(
            "MlpPolicy",
            VecNormalize(envs, norm_obs=False, gamma=settings.gamma),  # Their way of scaling rewards, as ours does.
            n_steps=settings.steps_per_cycle // environments,
            n_epochs=settings.epochs,
            gae_lambda=settings.gae_lambda,
            clip_range=settings.clip,
            ent_coef=settings.entropy_coeff,
            vf_coef=settings.value_coeff,
            policy_kwargs=network | {"log_std_init": math.log(settings.initial_std)},
            **shared,
        )
    else:
        model = package.TD3(
            "MlpPolicy",
            envs,
            learning_starts=settings.warm_up_steps - 1,
            tau=settings.tau,
            train_freq=settings.steps_per_cycle // environments,
            gradient_steps=settings.updates_per_cycle,
            target_policy_noise=settings.target_noise_std,
            action_noise=NormalActionNoise(np.zeros(1), np.full(1, settings.noise_std)),
            n_steps=settings.horizon,
            policy_kwargs=network,
            **shared,
        )

    def cycle() -> None:
        model.learn(settings.steps_per_cycle, reset_num_timesteps=cycles[0] == 1)
        model.save(f"{folder}/checkpoint")
        cycles[0] += 1

    return Agent(cycle, lambda observations: model.predict(observations, deterministic=True)[0])


def rllib(config: Config, path: str, environments: int, folder: str) -> Agent:
    """This starts Ray, so `benchmarks.speed` runs it in a network namespace with only loopback."""
    import torch
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.tune import register_env

    torch.set_num_threads(1)
    settings = config.algorithm
    register_env("task", lambda _: make_env(config, path))
    network = {"fcnet_hiddens": settings.hidden, "fcnet_activation": settings.activation, "vf_share_layers": False}
    algorithm = (
        PPOConfig()
        .environment("task")
        .env_runners(num_env_runners=0, num_envs_per_env_runner=environments)
        .rl_module(model_config=network)
        .debugging(seed=config.seed)
        .training(
            train_batch_size_per_learner=settings.steps_per_cycle,
            minibatch_size=settings.minibatch,
            num_epochs=settings.epochs,
            lr=settings.lr,
            gamma=settings.gamma,
            lambda_=settings.gae_lambda,
            clip_param=settings.clip,
            kl_coeff=settings.kl_coeff,
            entropy_coeff=settings.entropy_coeff,
            vf_loss_coeff=settings.value_coeff,
            vf_clip_param=math.inf,
        )
        .build_algo()
    )

    def act(observations: np.ndarray) -> np.ndarray:
        outputs = algorithm.get_module().forward_inference({"obs": torch.from_numpy(observations)})
        return outputs["action_dist_inputs"][:, :1].clamp(-1, 1).numpy()

    return Agent(lambda: (algorithm.train(), algorithm.save_to_path(folder)), act)


def validation_return(agent: Agent, envs: list[gymnasium.Env], config: Config) -> float:
    """Our validation, with all its episodes in step so that the peer's network sees them as one batch."""
    options: Any = {"scenario": Scenario(drive=load_cycle("wltc3b"))} if config.plant.name == "egr" else None
    observations = [env.reset(seed=VALIDATION_SEED + n, options=options)[0] for n, env in enumerate(envs)]
    total, truncated = 0.0, [False]
    while not any(truncated):
        steps = [env.step(action) for env, action in zip(envs, agent.act(np.array(observations)), strict=True)]
        observations, rewards, failed, truncated, _ = zip(*steps, strict=True)
        if any(failed):
            return -math.inf
        total += float(np.mean(rewards))
    return total


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("library", choices=["sb3", "sbx", "rllib"])
    parser.add_argument("config")
    parser.add_argument("environments", type=int)
    parser.add_argument("--target", type=float)
    arguments = parser.parse_args()
    config = load_config(arguments.config)
    build = rllib if arguments.library == "rllib" else partial(stable_baselines, arguments.library)
    envs = [make_env(config, arguments.config) for _ in range(config.validation.episodes)]
    with tempfile.TemporaryDirectory() as folder:
        agent = build(config, arguments.config, arguments.environments, folder)
        for cycle in range(1, config.stop.cycles + 1):
            started = time.perf_counter()
            agent.cycle()
            seconds, due = time.perf_counter() - started, cycle % config.validation.every == 0
            score = validation_return(agent, envs, config) if due and arguments.target else None
            print(json.dumps({"cycle": cycle, "seconds": seconds, "return": score}), flush=True)
            if score is not None and score > arguments.target:
                break


if __name__ == "__main__":
    main()
