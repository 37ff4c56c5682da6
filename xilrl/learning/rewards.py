"""From reward terms to the rewards that a learner sees."""

from collections.abc import Sequence

import numpy as np

from xilrl.learning.outliers import ordinary_limit
from xilrl.protocol.episode import Episode
from xilrl.protocol.record import Floats

_ALONE = 50  # Times all other rewards.
_MEMORY = 0.9  # Of the running scale, per batch.


def _ordinary(episodes: Sequence[Episode], factors: Floats) -> Floats:
    """The rewards of all steps but failures."""
    return np.concatenate([(e.terms @ factors)[: e.steps - (e.ending == "failed")] for e in episodes])


def weighted_rewards(episodes: Sequence[Episode], factors: Floats, gamma: float) -> list[Floats]:
    """Each episode's rewards, with a failure made at least as bad as going on.

    Costs stop when an episode does, so with a small failure weight an agent would learn to fail. A failing
    step therefore costs no less than the batch's worst step repeated for ever, unless that one stands alone.
    """
    ordinary = _ordinary(episodes, factors)
    usual = np.abs(ordinary) <= ordinary_limit(np.abs(ordinary), _ALONE)
    endless = ordinary[usual].min(initial=0.0) / (1 - gamma)
    rewards = [episode.terms @ factors for episode in episodes]
    for episode, reward in zip(episodes, rewards, strict=True):
        if episode.ending == "failed":
            reward[-1] = min(reward[-1], endless)
    return rewards


def updated_scale(scale: float, episodes: Sequence[Episode], factors: Floats) -> float:
    """A running root mean square of the rewards, which starts from 0.

    Dividing by it makes learning the same at any reward scale. Failures are left out, so that one penalty
    does not drown the signal for many batches.
    """
    rewards = _ordinary(episodes, factors)
    size = float(np.sqrt(np.mean(rewards**2))) if rewards.any() else scale
    return float(np.float32(_MEMORY * scale + (1 - _MEMORY) * size if scale else size))  # As a checkpoint holds it.
