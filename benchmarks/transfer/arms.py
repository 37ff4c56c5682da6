"""The ways to get an agent onto the rig that the study compares."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.study import SEEDS
from benchmarks.transfer.trial import Outcome, Trial
from xilrl.config.loading import load_config

RIG_REWARD = {f"reward.{term}": weight for term, weight in load_config("egr-hil").reward.items()}
OPEN_END = {"stop.plant_hours": 1e4, "stop.plateau": 10_000}
WITHOUT_TWIN = OPEN_END | {"twin.enabled": False, "validation.fall_back": False, "episodes.repeats": 2}
EXPLORING_ANEW = {"algorithm.initial_std": 0.6}

LARGE_BATCHES = WITHOUT_TWIN | {
    "algorithm.steps_per_cycle": 24_000,
    "algorithm.entropy_coeff": 0.01,
    "algorithm.lr_half_life_cycles": 50,
    "validation.every": 5,
    "stop.cycles": 200,
}
"""The preset `egr`, which is the best that we know without a twin, for 290 rig hours."""

SMALL_BATCHES = WITHOUT_TWIN | {
    "algorithm.steps_per_cycle": 6000,
    "algorithm.epochs": 8,
    "algorithm.minibatch": 512,
    "algorithm.lr": 0.003,
    "algorithm.entropy_coeff": 0.01,
    "algorithm.lr_half_life_cycles": 150,
    "validation.every": 10,
    "stop.cycles": 400,
}


class Study:
    def __init__(self, folder: Path, workers: int) -> None:
        self.folder = folder.absolute()
        self._pool = ProcessPoolExecutor(workers, get_context("spawn"))

    def arm(self, name: str, config: str, overrides: dict | list, parents: list | None = None, **how) -> list[Outcome]:
        """Five seeds, each from its own parent. `overrides` may be a list with each seed's."""
        each = overrides if isinstance(overrides, list) else [overrides] * len(SEEDS)
        trials = [
            Trial(run, config, each[seed] | {"seed": seed}, parents and parents[seed], **how)
            for seed, run in zip(SEEDS, self.runs(name), strict=True)
        ]
        list(self._pool.map(Trial.carry_out, trials))
        return [trial.outcome() for trial in trials]

    def runs(self, name: str, checkpoint: object = None) -> list:
        runs = [self.folder / name / f"seed-{seed}" for seed in SEEDS]
        return runs if checkpoint is None else [f"{run}@{checkpoint}" for run in runs]

    def agents(self) -> list[Path]:
        """Plain MiL agents, trained on the rig's reward."""
        self.arm("mil", "egr", RIG_REWARD)
        return self.runs("mil")

    def long_training(self, gap: str) -> list[Outcome]:
        return self.arm(f"{gap}/copy-large", "egr-hil", LARGE_BATCHES | EXPLORING_ANEW, self.agents(), gap=gap)

    def target(self, gap: str) -> float:
        """90 % of the way from the untouched MiL agent to long training on the rig."""
        outcomes = self.long_training(gap)
        start, end = median(map(opening_return, outcomes)), median(o.best.mean_return for o in outcomes)
        return start + 0.9 * (end - start)

    def default(self, gap: str) -> list[Outcome]:
        """The preset. A seed that is short of the target after its three hours goes on."""
        how = {"gap": gap, "target": self.target(gap), "over_xcp": True}
        return self.arm(f"{gap}/default", "egr-hil", {"stop.plant_hours": 12.0}, self.agents(), **how)


def opening_return(outcome: Outcome) -> float:
    return -np.inf if outcome.opening.problem else outcome.opening.mean_return
