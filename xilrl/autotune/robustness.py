"""The actuator faults that training adds, so that the agent keeps much of its reference's stability margins."""

from typing import Any

import numpy as np

from xilrl.autotune.experiments import Experimenter
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature
from xilrl.verification.margins import Loop

_DELAY_SHARE = 1.0  # Of the dead time that the reference survives. Most episodes get far less.
_GAINS = [0.75, 1.0, 1.3]


def perturbations(experimenter: Experimenter, signature: Signature, factors: Floats) -> dict[str, Any]:
    """For `algorithm.perturb`. An agent that meets only the model gives up all margin for a little return."""
    loop = Loop(experimenter.plant, experimenter.jobs, experimenter.drive, None, signature, factors)
    if not (applied := [episode.applied for episode in loop.nominal if episode]):
        return {}
    delay_s = float(f"{_DELAY_SHARE * loop.delay_margin().survived * signature.sample_time_s:.3g}")
    experimenter.steps += loop.steps
    ranges: dict[str, Any] = {}
    for action, usual in zip(signature.actions, np.median(np.concatenate(applied), axis=0), strict=True):
        ranges[action.name] = {"dead_time_s": [0.0, 0.0, delay_s]}
        if not action.discrete:
            ranges[action.name] |= {"gain": _GAINS, "pivot": [float(f"{usual:.4g}")] * 2}
    return ranges
