"""The actuator faults that training adds, so that the agent keeps much of its reference's stability margins."""

from typing import Any

import numpy as np

from xilrl.autotune.experiments import Experimenter
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature
from xilrl.verification.margins import Loop

_SWITCHING_DELAY_STEPS = 2  # An on-off controller oscillates anyway, so it has no margin to go by.
_SEARCH_PROBES, _MOST_SHARE = 8, 0.25  # A budget of a few episodes is not spent on the search.
_GAINS = [0.75, 1.0, 1.3]


def perturbations(
    experimenter: Experimenter, signature: Signature, factors: Floats, budget: int, *, switches: bool
) -> dict[str, Any]:
    """For `algorithm.perturb`. An agent that meets only the model gives up all margin for a little return."""
    if _SEARCH_PROBES * sum(job.max_steps for job in experimenter.jobs) > _MOST_SHARE * budget:
        return {}
    loop = Loop(experimenter.plant, experimenter.jobs, experimenter.drive, None, signature, factors)
    applied = [episode.applied for episode in loop.nominal if episode]
    if not any(np.ptp(actions, axis=0).any() for actions in applied):  # It closes no loop, and survives any dead time.
        experimenter.steps += loop.steps
        return {}
    delay_steps = _SWITCHING_DELAY_STEPS if switches else loop.delay_margin().survived
    experimenter.steps += loop.steps
    delay_s = float(f"{delay_steps * signature.sample_time_s:.3g}")
    ranges: dict[str, Any] = {}
    usuals = (np.mean if switches else np.median)(np.concatenate(applied), axis=0)
    for action, usual in zip(signature.actions, usuals, strict=True):
        ranges[action.name] = {"dead_time_s": [0.0, 0.0, delay_s]}
        if not action.discrete:
            ranges[action.name] |= {"gain": _GAINS, "pivot": [float(f"{usual:.4g}")] * 2}
    return ranges
