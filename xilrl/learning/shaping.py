"""What engineers expect and seldom write into a reward: no offset, little travel, and the use of the whole range.

Only the learner sees these changes to the reward. Returns are the user's own.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from xilrl.config.schema import Config, Ppo
from xilrl.learning.batch import Batch
from xilrl.protocol.episode import Episode
from xilrl.protocol.policy import heads
from xilrl.protocol.record import Floats, Floats32
from xilrl.protocol.signature import Signature

TRAVEL_TOLERANCE = 1.06
"""Times `travel_room`: beyond this a checkpoint counts as worse than its return."""
_MOST_SCATTER = 1.0
_EXCUSED = 0.9
_LEAST_SHARE = 0.02  # Of the full price, so that it has not far to rise.


def travel_price(config: Config, signature: Signature) -> float:
    """The most that 1 % of travel may cost. 0 where there is no target, or travel has a weight or a requirement."""
    settings, required = config.algorithm, {one.figure for one in config.requirements}
    terms = zip(signature.rewards, signature.reward_factors(config.reward), strict=True)
    priced = any(term.source == "travel" and (factor or term.name in required) for term, factor in terms)
    return settings.travel_price if isinstance(settings, Ppo) and settings.travel_target and not priced else 0.0


def travel_of(episode: Episode, signature: Signature) -> float:
    """Of the continuous actions, in per cent of their ranges."""
    return float(np.abs(np.diff(episode.applied, axis=0)).sum(axis=0) @ _per_cent(signature))


def offset_costs(episode: Episode, signature: Signature, prices: Mapping[str, float]) -> Floats:
    from xilrl.policies.inputs import all_observations  # Reading a score must not wait for numba.

    weights = [prices.get(signal.name, 0.0) for signal in signature.observations]
    return np.abs(all_observations(signature, episode)[1:]) @ weights


def excused_correction(episode: Episode, signature: Signature) -> Floats:
    """The part of each step's correction term that training forgives, because the noise has caused it.

    An agent that paid for it all would keep far away from a limit, even once the noise is gone.
    """
    if any(action.discrete or action.base for action in signature.actions):
        return np.zeros(episode.steps)
    low, high = np.array([action.reach for action in signature.actions]).T
    cut = low + (high - low) * (np.tanh(episode.sampled) + 1) / 2 - episode.applied
    return np.asarray(_EXCUSED * (np.sign(cut) * _noise(episode, signature)).clip(0, np.abs(cut)).sum(axis=1))


def travel_costs(batch: Batch, signature: Signature) -> tuple[list[Floats], float | None]:
    """How much each step's noise adds to the travel, and the travel of a step without noise, in per cent of ranges.

    Two episodes with opposite noise lie to both sides of the one without any, so their mean shows how that would move.
    A plain cost on travel would be nearly all for the noise, and would not see a jitter that is smaller than the noise.
    """
    per_cent = _per_cent(signature)
    pairs = defaultdict(list)
    for number, scenario in enumerate(batch.scenarios):
        pairs[scenario].append(number)
    costs, moves = [np.zeros(episode.steps) for episode in batch.episodes], []
    for pair in (numbers for scenario, numbers in pairs.items() if scenario is not None and len(numbers) > 1):
        steps = min(batch.episodes[number].steps for number in pair)
        moves.append(np.diff(np.mean([batch.episodes[number].applied[:steps] for number in pair], axis=0), axis=0))
        slopes = -np.diff(np.sign(moves[-1]), axis=0, prepend=0, append=0) * per_cent
        for number in pair:
            costs[number][:steps] = (slopes * _noise(batch.episodes[number], signature)[:steps]).sum(axis=1)
    sizes = np.abs(np.concatenate(moves)) @ per_cent if moves else np.zeros(0)
    return costs, float(sizes.mean()) if len(sizes) else None


def affordable_weight(costs: Sequence[Floats], advantages: Sequence[Floats | Floats32]) -> float:
    """The largest weight on `travel_costs` that does not drown the advantages.

    Where the reference hardly moves, the noise is many times its travel. Those costs are then mostly scatter.
    """
    scatter = float(np.concatenate(costs).std())
    return _MOST_SCATTER * float(np.concatenate(advantages).std()) / scatter if scatter else math.inf


def next_share(share: float, travel: float, target: float) -> float:
    """Of the full price. It rises while the travel is above its target, and falls while it is below."""
    return min(max(share * min(max(travel / target, 0.6), 1.4), _LEAST_SHARE), 1.0)


def calibrated(target: float, in_pairs: float, ratio: float) -> float:
    """The target for the travel in pairs, which was `in_pairs` when a validation had `ratio` times its room.

    The first target comes from a few episodes, and pairs show the travel only roughly. A validation has like with like.
    """
    return math.sqrt(target * in_pairs / ratio)


def _per_cent(signature: Signature) -> Floats:
    return np.array([0.0 if action.discrete else 100 / (action.high - action.low) for action in signature.actions])


def _noise(episode: Episode, signature: Signature) -> Floats:
    """What exploring added to each action, in its unit."""
    means = [head.first for head in heads(signature, learned_std=True)]
    half_ranges = np.array([(action.reach[1] - action.reach[0]) / 2 for action in signature.actions])
    return np.asarray((np.tanh(episode.sampled) - np.tanh(episode.distribution[:, means])) * half_ranges)
