"""Which observation shows each action, which the owner of a real rig would write into its file."""

from typing import Any

import numpy as np

from xilrl.minion.rigs.probe import fit_response, resting_policy
from xilrl.minion.rigs.rig_file import FEWEST_CHECK_STEPS, LEAST_DISCRETE_PROBE, LONGEST_DELAY_STEPS, Check
from xilrl.minion.rollout import run_job
from xilrl.plants.handover import present_action
from xilrl.plants.rig_model import RigModel
from xilrl.policies.exploration import RIG_SHARE
from xilrl.protocol.drive import Drive
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job, Scenario
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature

_TRIALS = 3
_MARGIN = 0.5  # What shows under this share of the probing is sure to show in the check.


def probes(signature: Signature) -> Floats:
    return np.array([max(RIG_SHARE * (a.high - a.low), LEAST_DISCRETE_PROBE * a.discrete) for a in signature.actions])


def plan_check(model: RigModel, cycle: Drive | None) -> dict[str, Any]:
    """The rig file's tables for `rig check`. Probing outlasts a short episode, unless the model cannot go on."""
    try:
        return {"actions": _find_responses(model, cycle, Check().steps)}
    except Exception:
        if model.episode_steps >= Check().steps:
            raise
    if model.episode_steps < FEWEST_CHECK_STEPS:
        return {}
    return {"actions": _find_responses(model, cycle, model.episode_steps), "check": {"steps": model.episode_steps}}


def _find_responses(model: RigModel, cycle: Drive | None, steps: int) -> dict[str, dict[str, Any]]:
    """The keys for each action that answers clearly. None does if probing ends an episode early."""
    signature = model.signature

    def probed(seed: int, share: float) -> Episode:
        model.reset(scenario := Scenario(seed=seed, purpose="train", drive=cycle))
        limited = [bool(action.rate_limit) for action in signature.actions]
        centre = np.where(limited, present_action(model), [action.rest for action in signature.actions])
        policy = resting_policy(signature, [], centre, share * probes(signature))
        return run_job(model, Job(id="probe", policy=policy, scenario=scenario, max_steps=steps))

    episodes = [probed(seed, share) for seed in range(_TRIALS) for share in (_MARGIN, 1.0)]
    if any(episode.steps < steps or episode.ending != "truncated" for episode in episodes):
        return {}
    found = {}
    for index, action in enumerate(signature.actions):
        candidates = []
        for column, signal in enumerate(signature.measured):
            fits = [fit_response(e.applied, index, e.observations[:, column]) for e in episodes]
            if all(fits) and len(signs := {fit.sign for fit in fits if fit}) == 1:
                candidates.append((max(fit.delay_steps for fit in fits if fit) + 1, signal.name, signs.pop()))
        if candidates and (best := min(candidates))[0] <= LONGEST_DELAY_STEPS:
            found[action.name] = dict(zip(("most_delay_steps", "response", "response_sign"), best, strict=True))
    return found
