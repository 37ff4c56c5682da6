"""How much a stage explores on a rig: as much as costs little in the model."""

import logging

import numpy as np

from xilrl.errors import XilrlError
from xilrl.plants.catalogue import users_code
from xilrl.plants.plant import Plant
from xilrl.protocol.policy import Policy
from xilrl.runs.config import Config
from xilrl.runs.schedule import Schedule
from xilrl.runs.score import episode_return
from xilrl.workflows.experiment import opened_plant
from xilrl.workflows.transfer import carried_policy

log = logging.getLogger(__name__)

_LARGEST_SHARE, _SMALLEST_SHARE = 0.15, 0.002  # Of each action's range.
_LARGEST_LOSS = 0.25  # Of the return. The rig differs from the model, and a better agent has more to lose.
_EPISODES, _MOST_STEPS = 8, 12_000


def plan_exploration(config: Config, policy: Policy, schedule: Schedule) -> dict[str, float]:
    """A standard deviation for each action, in its unit. Without a model that runs here, the rig's limits decide."""
    try:
        with opened_plant(config) as plant, users_code("the model failed"):
            share = _affordable_share(plant, config, policy, schedule) if plant.stage == "mil" else None
    except XilrlError as error:
        log.warning("Exploration is as large as the rig allows, because it could not be tried in the model: %s", error)
        return {}
    return {a.name: float(f"{share * (a.high - a.low):.2g}") for a in plant.signature.actions} if share else {}


def _affordable_share(plant: Plant, config: Config, policy: Policy, schedule: Schedule) -> float:
    from xilrl.minion.rollout import run_job
    from xilrl.policies.conversion import with_exploration

    explorer = with_exploration(carried_policy(policy, plant.signature, "the model does not suit the agent"))
    count = min(max(_MOST_STEPS // schedule.episode_steps, 1), _EPISODES)
    jobs = [schedule.training_job(explorer, 0, number, schedule.episode_steps) for number in range(count)]
    widths = np.array([action.high - action.low for action in plant.signature.actions])
    factors = plant.signature.reward_factors(config.reward)

    def outcome(share: float) -> tuple[float, int]:
        episodes = [run_job(plant, job, share * widths) for job in jobs]
        return sum(episode_return(e, factors) for e in episodes), sum(not e.complete for e in episodes)

    share, (calm, failures) = _LARGEST_SHARE, outcome(0.0)
    while share > _SMALLEST_SHARE:
        excited, more_failures = outcome(share)
        excess = (calm - excited) / max(_LARGEST_LOSS * abs(calm), 1e-300)
        if excess <= 1 and more_failures <= failures:
            return share
        # A loss grows with the noise or with its square, so this does not go far below what is affordable.
        share *= 0.5 if more_failures > failures else min(max(excess**-0.5, 0.25), 0.8)
    return _SMALLEST_SHARE
