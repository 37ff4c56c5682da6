"""How soon and how long a plant answers a pulse on its actions."""

from typing import NamedTuple

import numpy as np

from xilrl.autotune.experiments import Experimenter, Trials
from xilrl.autotune.trials import differences, errors_in
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature

_PULSE = 0.1  # Of half an action's range.
_RISE_SHARE, _PASSED_SHARE = 0.8, 0.75


class Response(NamedTuple):
    rise_steps: int
    steps: int
    """Three quarters of the answer have passed by then."""


def pulse_response(
    experimenter: Experimenter, signature: Signature, factors: Floats, base: Floats, calm: Trials
) -> Response | None:
    """`calm` was driven with the disturbance `base`. None if the plant's episodes differ even before the pulse."""
    pulses, moments = experimenter.pulses(calm)
    sizes = [2 / (action.levels - 1) if action.discrete else _PULSE for action in signature.actions]
    pulsed = experimenter.run(base + pulses * sizes)
    changed = {job: differences(signature, calm[job], pulsed[job]) for job in calm.keys() & pulsed.keys()}
    if any(rows[: moments[job] + 1].any() for job, rows in changed.items()):
        return None
    answer = _answer(calm, pulsed, moments)
    risen = int(np.argmax(answer >= _RISE_SHARE * answer.max())) + 1
    passed = int(np.searchsorted(answer.cumsum(), _PASSED_SHARE * answer.sum())) + 1
    # An actuator's position answers at once, and would hide a dead time.
    watched = [error.signal for error in errors_in(signature, factors, calm, pulsed)]
    delays = [int(rows[:, watched].any(axis=1).argmax()) - moments[job] for job, rows in changed.items()]
    return Response(max(risen, min((steps for steps in delays if steps > 0), default=0)), passed)


def _answer(calm: Trials, pulsed: Trials, moments: dict[int, int]) -> Floats:
    """Its size in each step after the pulse, over all observations. Where nothing answered, any time may be needed."""
    spread = np.concatenate([episode.observations for episode, _ in calm.values()]).std(axis=0)
    answer = np.zeros(max(episode.steps for episode, _ in calm.values()) // 2 + 1)
    for job in calm.keys() & pulsed.keys():
        one, other = (trials[job].episode.observations[moments[job] + 1 :][: len(answer)] for trials in (calm, pulsed))
        gap = np.abs(one[: len(other)] - other[: len(one)])
        if (size := (gap[:, spread > 0] / spread[spread > 0]).sum(axis=1)).any():
            answer[: len(size)] += size / size.sum()
    return answer if answer.any() else np.ones_like(answer)
