"""How much a stage explores on a rig: as much as costs little in the model."""

import logging

import numpy as np

from xilrl.config.schema import Config
from xilrl.errors import XilrlError
from xilrl.launch.evaluator import drive
from xilrl.launch.rigs import RigTerms
from xilrl.launch.signatures import carried_policy
from xilrl.launch.spec import RunSpec
from xilrl.master.schedule import Schedule
from xilrl.plants.plant import Plant
from xilrl.protocol.policy import Policy
from xilrl.protocol.signals import Action
from xilrl.runs.folder import RunInfo
from xilrl.runs.score import episode_return

log = logging.getLogger(__name__)

_LARGEST_SHARE, _SMALLEST_SHARE = 0.15, 0.002  # Of each action's range.
_LARGEST_LOSS = 0.25  # Of the return. The rig differs from the model, and a better agent has more to lose.
_EPISODES, _MOST_STEPS = 8, 12_000


def plan_exploration(spec: RunSpec, model: Plant | None, policy: Policy) -> dict[str, float]:
    """A standard deviation for each action, in its unit. Without a model that runs here, the rig's limits decide."""
    if spec.config.stage != "hil" or spec.config.twin.exploration or model is None:
        return {}
    try:
        share = _affordable_share(model, spec.config, policy, spec.schedule)
    except XilrlError as error:
        log.warning("Exploration is as large as the rig allows, because it could not be tried in the model: %s", error)
        return {}
    return {action.name: float(f"{share * _width(action):.2g}") for action in model.signature.actions}


def announce_exploration(info: RunInfo, rig: RigTerms | None) -> None:
    """Before anything moves. A rig on another PC may allow less than the run asks for, and its minion says so."""
    from xilrl.policies.exploration import RIG_SHARE, describe_exploration

    actions = info.signature.actions
    if rig:
        sizes = np.minimum(rig.limits.explore, [info.explore.get(a.name, np.inf) for a in actions])
        log.warning("%s", describe_exploration(info.signature, sizes))
    else:
        usual = [min(info.explore.get(a.name, np.inf), RIG_SHARE * (a.high - a.low)) for a in actions]
        log.warning("%s A rig's `explore` may set another limit.", describe_exploration(info.signature, usual))


def _width(action: Action) -> float:
    """What the shares are of. A discrete action needs a size near 1 to change at all, however few values it has."""
    return max(action.high - action.low, action.discrete / _LARGEST_SHARE)


def _affordable_share(plant: Plant, config: Config, policy: Policy, schedule: Schedule) -> float:
    from xilrl.policies.conversion import exploring_widely
    from xilrl.policies.exploration import LARGEST_NOISE

    policy = policy.replace(signature=policy.signature.priced_by(config.reward))
    explorer = exploring_widely(carried_policy(policy, plant.signature, "the model does not suit the agent"))
    count = min(max(_MOST_STEPS // schedule.episode_steps, 1), _EPISODES)
    jobs = [schedule.training_job(explorer, 0, number, schedule.episode_steps) for number in range(count)]
    widths = np.array([_width(action) for action in plant.signature.actions])
    discrete = np.array([action.discrete for action in plant.signature.actions])
    factors = explorer.signature.reward_factors(config.reward)

    def outcome(share: float) -> tuple[float, int]:
        episodes = [drive(plant, job, share * widths) for job in jobs]
        return sum(episode_return(e, factors) for e in episodes), sum(not e.complete for e in episodes)

    share, (calm, failures) = _LARGEST_SHARE, outcome(0.0)
    while share > _SMALLEST_SHARE:
        excited, more_failures = outcome(share)
        excess = (calm - excited) / max(_LARGEST_LOSS * abs(calm), 1e-300)
        if excess <= 1 and more_failures <= failures:
            return share
        # A loss grows with the noise or with its square, so this does not go far below what is affordable.
        # Between a third and 1, a discrete action's size takes it from never changing to changing often.
        least = 0.75 if (discrete & (LARGEST_NOISE * share * widths > 1)).any() else 0.25
        share *= 0.5 if more_failures > failures else min(max(excess**-0.5, least), 0.8)
    return _SMALLEST_SHARE
