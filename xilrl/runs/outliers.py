"""Single steps whose reward dwarfs that of all others: a solver's hiccup or a sensor's error value, as a rule."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xilrl.errors import RunStoppedError
from xilrl.protocol.episode import Episode
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import RewardTerm, Signature

_COST_GAP = 1e3
_BONUS_GAP = 5e4
"""For gains, and for an episode's last step. Both may be meant to outweigh a whole episode."""
_FEWEST_FOR_A_HABIT = 3  # Episodes
_LARGEST_SUM = 1e300


class Outlier(NamedTuple):
    episode: int
    step: int
    term: int
    times: float
    """Its weighted size over that of the largest ordinary step."""


def ordinary_limit(sizes: Floats, gap: float) -> float:
    """The largest of `sizes`, but for a rare few that are over `gap` times all the rest.

    A heavy tail has no such gap. Zeros do not count, or every event of a sparse signal would stand out.
    """
    falling = np.sort(sizes[sizes > 0])[::-1]
    rare = max(len(falling) // 100, min(len(falling) // 10, 3))
    gaps = np.flatnonzero(falling[:rare] / gap > falling[1 : rare + 1])
    return float(falling[gaps[-1] + 1] if len(gaps) else falling.max(initial=0))


def reward_outliers(episodes: Sequence[Episode], signature: Signature, factors: Floats) -> list[Outlier]:
    """The largest first. A failure's penalty is never one, and nor is a size that most episodes reach."""
    factors = factors * [term.source != "failure" for term in signature.rewards]
    rewards = [episode.terms * factors for episode in episodes]
    sizes = [np.abs(table).sum(axis=1) for table in rewards]
    limit = ordinary_limit(np.concatenate([[], *sizes]), _COST_GAP)
    if len(episodes) >= _FEWEST_FOR_A_HABIT:
        limit = max(limit, sorted(size.max(initial=0) for size in sizes)[(len(sizes) - 1) // 2])
    found = []
    for number, (table, size) in enumerate(zip(rewards, sizes, strict=True)):
        for step in np.flatnonzero(size / _COST_GAP > limit).tolist():
            for term, reward in enumerate(table[step].tolist()):
                gap = _BONUS_GAP if reward > 0 or step == len(table) - 1 else _COST_GAP
                if abs(reward) / gap > limit:
                    found.append(Outlier(number, step, term, abs(reward) / float(limit)))
    return sorted(found, key=lambda outlier: -outlier.times)


def require_rewards_below(
    episodes: Sequence[Episode], signature: Signature, factors: Floats, limit: float = _LARGEST_SUM
) -> None:
    """By default, that the terms can be added up, with their weights and without."""
    for term, factor, peak in zip(signature.rewards, factors.tolist(), peaks_of(episodes), strict=False):
        if max(abs(peak), abs(peak * factor)) >= limit:
            raise RunStoppedError(too_large(term, peak, factor, "is too large to compute with"))


def peaks_of(episodes: Sequence[Episode]) -> list[float]:
    """Each reward term's value of the largest size."""
    tables = [episode.terms for episode in episodes if episode.steps]
    return [float(column[np.abs(column).argmax()]) for column in np.concatenate(tables).T] if tables else []


def too_large(term: RewardTerm, value: float, factor: float, consequence: str) -> str:
    return (
        f"the reward term '{term.name}' reached {value:.4g} with the weight {abs(factor):.4g}, which {consequence}. "
        f"Look for a fault in the plant, or lower reward.{term.name}"
    )
