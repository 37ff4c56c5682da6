"""Stable-Baselines3's PPO and SAC at their defaults. Started again, this goes on with the runs that its table lacks.

python -m benchmarks.suite.peers [--results FILE] [--plants ...] [--steps N]
"""

import argparse
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.base_class import BaseAlgorithm

import xilrl
from benchmarks.study import SEEDS
from benchmarks.suite.catalogue import add_plants_option, config_of
from benchmarks.suite.peer_results import ALGORITHMS, PEER_RESULTS, PEER_STEPS, PeerResult, append_result, read_results
from benchmarks.suite.peer_speed import speed_up
from benchmarks.suite.scoring import Controller, Outcome, Score, run_episode, score
from benchmarks.suite.tuning import TRAINING_SEEDS
from xilrl.policies.inputs import network_inputs
from xilrl.protocol.job import Scenario


def scaled_env(name: str) -> gymnasium.Env:
    """Observations without a range get the mean and three standard deviations of the reference's episodes as theirs."""
    env = xilrl.make_env(config_of(name))
    signature = env.plant.signature
    episodes = [run_episode(env.plant, None, Scenario(seed=seed)) for seed in TRAINING_SEEDS]
    seen = np.vstack([network_inputs(signature, episode) for episode in episodes])
    unranged = np.array([signal.low is None for signal in signature.observations])
    centre, half_range = np.where(unranged, seen.mean(axis=0), 0), np.where(unranged, 3 * seen.std(axis=0), 1)
    return gymnasium.wrappers.TransformObservation(env, lambda raw: (raw - centre) / half_range, env.observation_space)


def in_env(env: gymnasium.Env, model: BaseAlgorithm) -> Controller:
    def controller(scenario: Scenario) -> Outcome:
        observation, _ = env.reset(options={"scenario": scenario})
        total, failed, truncated = 0.0, False, False
        while not (failed or truncated):
            action, _ = model.predict(observation, deterministic=True)
            observation, reward, failed, truncated, metrics = env.step(action)
            total += reward
        return Outcome(total, failed, metrics)

    return controller


def train_and_score(name: str, algorithm: str, seed: int, steps: int) -> Score:
    with closing(scaled_env(name)) as env:
        model = getattr(stable_baselines3, algorithm)("MlpPolicy", env, seed=seed, device="cpu")
        speed_up(model)
        return score(in_env(env, model.learn(steps)))


def in_order(plants: Sequence[str]) -> list[tuple[str, str, int]]:
    """All of PPO comes first. The costly SAC then has its first seed on every plant before its second on any."""
    return [(name, algorithm, seed) for algorithm in ALGORITHMS for seed in SEEDS for name in plants]


def main() -> None:
    parser = argparse.ArgumentParser(description="Train and score Stable-Baselines3's PPO and SAC on the suite.")
    add_plants_option(parser)
    parser.add_argument("--steps", type=int, default=PEER_STEPS)
    parser.add_argument("--results", type=Path, default=PEER_RESULTS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for run in in_order(arguments.plants):
        if run not in {result[:3] for result in read_results(arguments.results, arguments.steps)}:
            started = time.process_time()
            result = PeerResult(*run, arguments.steps, *train_and_score(*run, arguments.steps))
            append_result(arguments.results, result)
            print(f"{result} took {time.process_time() - started:.0f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
