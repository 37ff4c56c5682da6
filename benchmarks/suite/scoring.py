"""Any controller on the test starts."""

from collections.abc import Callable, Iterable
from statistics import fmean
from typing import NamedTuple

import numpy as np

from xilrl import Plant
from xilrl.minion.rollout import run_job
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job, Scenario
from xilrl.protocol.policy import Policy
from xilrl.runs.score import episode_return

TEST_SEEDS = range(2_000_000, 2_000_030)  # Validations count up from 1,000,000.


class Outcome(NamedTuple):
    """Of one episode."""

    total: float
    failed: bool
    metrics: dict[str, float]


class Score(NamedTuple):
    mean_return: float
    failures: int
    travel: float
    """The sum of all actions' changes in an episode, as shares of their ranges."""
    offset: float
    """The size of the mean true error in the last quarter of a hold, in the plant's `error_unit`."""


Controller = Callable[[Scenario], Outcome]


def score(controller: Controller, seeds: Iterable[int] = TEST_SEEDS) -> Score:
    outcomes = [controller(Scenario(seed=seed)) for seed in seeds]
    offsets = [offset for outcome in outcomes if np.isfinite(offset := outcome.metrics.get("offset", np.nan))]
    return Score(
        mean_return=fmean(outcome.total for outcome in outcomes),
        failures=sum(outcome.failed for outcome in outcomes),
        travel=fmean(outcome.metrics.get("travel", np.nan) for outcome in outcomes),
        offset=fmean(offsets) if offsets else np.inf,
    )


def run_episode(plant: Plant, policy: Policy | None, scenario: Scenario) -> Episode:
    return run_job(plant, Job(id="suite", policy=policy, scenario=scenario, max_steps=plant.episode_steps))


def on_plant(plant: Plant, policy: Policy | None = None) -> Controller:
    """One of xilrl's policies, or else the plant's reference. The plant's own weights make the return."""
    names = [term.name for term in (policy or plant).signature.rewards]
    own = dict(zip((term.name for term in plant.signature.rewards), plant.signature.reward_factors({}), strict=True))
    factors = np.array([own.get(name, 0.0) for name in names])

    def controller(scenario: Scenario) -> Outcome:
        episode = run_episode(plant, policy, scenario)
        return Outcome(episode_return(episode, factors), episode.ending == "failed", episode.metrics)

    return controller
