"""Single steps that dwarf all others: a solver's hiccup or a sensor's error value, as a rule."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xilrl.errors import RunStoppedError
from xilrl.protocol.episode import Episode
from xilrl.protocol.record import Floats
from xilrl.protocol.signals import RewardTerm
from xilrl.protocol.signature import Signature

_OBSERVATION_GAP = 100
COST_GAP = 1e3
_EVENT_GAP = 5e4
"""For what may be meant to outweigh a whole episode: a gain, a last step, and a cost that most episodes meet."""
_FEWEST_EPISODES = 3  # To tell what is usual for an episode.
_LARGEST_SUMMAND = 1e300


class Outlier(NamedTuple):
    episode: int
    step: int
    term: int
    ordinary: float
    """The size of the largest weighted reward that is no outlier."""


def ordinary_limit(sizes: Floats, gap: float) -> float:
    """The largest of `sizes`, but for a rare few that are over `gap` times all the rest.

    A heavy tail has no such gap. Zeros do not count, or every event of a sparse signal would stand out.
    """
    falling = np.sort(sizes[sizes > 0])[::-1]
    rare = _rare(len(falling))
    gaps = np.flatnonzero(falling[:rare] / gap > falling[1 : rare + 1])
    return float(falling[gaps[-1] + 1] if len(gaps) else falling.max(initial=0))


def reward_outliers(
    episodes: Sequence[Episode], signature: Signature, factors: Floats, gap: float = COST_GAP
) -> list[Outlier]:
    """The largest first. The penalty for a failure is never one, and nor is a cost that most episodes end with."""
    factors = factors * [term.source != "failure" for term in signature.rewards]
    rewards = [episode.terms * factors for episode in episodes]
    sizes = [np.abs(table).sum(axis=1) for table in rewards]
    ordinary = ordinary_limit(np.concatenate([[], *sizes]), gap)
    usual_peak, usual_end = _usual([size.max(initial=0) for size in sizes]), _usual([size[-1:].sum() for size in sizes])
    cost_gap = _EVENT_GAP if usual_peak > ordinary else gap
    found = []
    for number, (table, size) in enumerate(zip(rewards, sizes, strict=True)):
        for step in np.flatnonzero(size > ordinary).tolist():
            last = step == len(table) - 1
            gaps = np.where((table[step] > 0) | last, _EVENT_GAP, cost_gap)
            terms = np.flatnonzero(np.abs(table[step]) / gaps > max(ordinary, last * usual_end))
            found += [Outlier(number, step, term, ordinary) for term in terms.tolist()]
    return sorted(found, key=lambda one: -abs(rewards[one.episode][one.step, one.term]))


def observation_outliers(deviations: Floats, least_spread: Floats | float) -> NDArray[np.bool_]:
    """Which cells lie far beyond both `least_spread` and all but a rare few of their column."""
    sizes, place = np.abs(deviations), len(deviations) - 1 - _rare(len(deviations))
    far: NDArray[np.bool_] = sizes / _OBSERVATION_GAP > least_spread
    return far & (sizes / _OBSERVATION_GAP > np.partition(sizes, place, axis=0)[place]) if far.any() else far


def require_rewards_below(
    episodes: Sequence[Episode], signature: Signature, factors: Floats, limit: float = _LARGEST_SUMMAND
) -> None:
    """`limit` is for weighted terms. By default, they only have to add up."""
    for term, factor, peak in zip(signature.rewards, factors.tolist(), term_peaks(episodes), strict=False):
        if abs(peak) >= _LARGEST_SUMMAND or abs(peak * factor) >= limit:
            raise too_large(term, peak, factor, "is too large to compute with")


def term_peaks(episodes: Sequence[Episode]) -> list[float]:
    """Each reward term's value of the largest size."""
    tables = [episode.terms for episode in episodes if episode.steps]
    return [float(column[np.abs(column).argmax()]) for column in np.concatenate(tables).T] if tables else []


def too_large(term: RewardTerm, value: float, factor: float, consequence: str) -> RunStoppedError:
    return RunStoppedError(
        f"the reward term '{term.name}' reached {value:.4g} with the weight {abs(factor):.4g}, which {consequence}. "
        f"Look for a fault in the plant, or lower reward.{term.name}"
    )


def _rare(count: int) -> int:
    """How many of `count` are a rare few."""
    return max(count // 100, min(count // 10, 3))


def _usual(by_episode: Sequence[float]) -> float:
    """What more than half of the episodes reach."""
    return sorted(by_episode)[(len(by_episode) - 1) // 2] if len(by_episode) >= _FEWEST_EPISODES else 0.0
