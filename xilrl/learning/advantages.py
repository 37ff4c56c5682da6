"""Value targets and advantages for PPO."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
from ray.rllib.utils.postprocessing.value_predictions import compute_value_targets

from xilrl.protocol.episode import Episode
from xilrl.protocol.record import Floats, Floats32


def value_targets(episode: Episode, rewards: Floats, values: Floats32, gamma: float, gae_lambda: float) -> Floats32:
    """`values` includes the final state's, which counts only where the episode could have gone on."""
    last = np.arange(episode.steps + 1) == episode.steps - 1
    targets: Floats32 = compute_value_targets(
        values=values.astype(np.float64),
        rewards=np.append(rewards, 0.0),
        terminateds=last & episode.terminal,
        truncateds=last,
        gamma=gamma,
        lambda_=gae_lambda,
    )
    return targets[:-1]


def leave_one_out(advantages: Sequence[Floats32], scenarios: Sequence[Hashable | None]) -> list[Floats32]:
    """A baseline: subtract from each episode's advantages the mean of its repeats' at the same moment.

    Most of an advantage is what the driver does next, which the critic cannot foresee. Repeats of a segment
    share that part, and none of them depends on another's actions, so this removes noise and adds no bias.
    """
    repeats = defaultdict(list)
    for index, scenario in enumerate(scenarios):
        if scenario is not None:
            repeats[scenario].append(index)
    result = list(advantages)
    for indices in repeats.values():
        total, count = np.zeros((2, max(len(advantages[index]) for index in indices)), np.float32)
        for own in (advantages[index] for index in indices):
            total[: len(own)] += own
            count[: len(own)] += 1
        for index in indices:
            own = advantages[index]
            result[index] = own - (total[: len(own)] - own) / np.maximum(count[: len(own)] - 1, 1)
    return result
