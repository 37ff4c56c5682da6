"""Finding the weights that meet the requirements: a Lagrange multiplier for each, which is called its price here."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from xilrl.config.requirements import Requirement
from xilrl.learning.compliance import Compliance
from xilrl.protocol.episode import Episode
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature

Prices = Mapping[str, float]
"""By requirement: what training takes from the reward for each unit of the term, besides its weight."""

_MARGINS = 1.5  # Training aims further inside than a checkpoint has to be, so that most checkpoints are.
_GAIN, _FASTEST_RISE, _FASTEST_FALL = 5.0, 0.6, 0.3  # On the logarithm of a weight, in one update.
_FIRST_SHARE, _MOST_SHARE = 0.2, 30.0
"""Of the whole reward: what a price adds at first, for each unit of that logarithm, and what all prices may add."""


def unit_surcharges(requirements: Sequence[Requirement], signature: Signature) -> dict[str, Floats]:
    """For each requirement on a reward term, what a price of 1 adds to the reward's factors."""
    names = np.array([term.name for term in signature.rewards], object)
    return {str(one): -1.0 * one.sign * (names == one.figure) for one in requirements if one.figure in names}


def surcharges(prices: Prices, requirements: Sequence[Requirement], signature: Signature) -> Floats:
    units = unit_surcharges(requirements, signature)
    return sum((prices.get(text, 0.0) * unit for text, unit in units.items()), np.zeros(len(signature.rewards)))


def term_sizes(episodes: Sequence[Episode]) -> Floats:
    return np.asarray(np.abs(np.concatenate([episode.terms for episode in episodes])).mean(axis=0))


def repriced(
    prices: Prices, compliance: Sequence[Compliance], sizes: Floats, signature: Signature, factors: Floats
) -> dict[str, float]:
    """Higher where a requirement is missed, and lower where there is room. `sizes` are the terms' in a usual step.

    A weight changes by factors, since the right one may be of any size. Requirements that contradict each other would
    drive their prices up for ever. They are scaled down together, so that the balance between them still settles.
    """
    whole = float(sizes @ np.abs(factors)) or 1.0
    columns, new, added = {term.name: n for n, term in enumerate(signature.rewards)}, dict(prices), 0.0
    for one in compliance:
        column, text = columns.get(one.requirement.figure), str(one.requirement)
        if column is None or one.value is None or one.limit is None:
            continue
        stated, price = max(-one.requirement.sign * factors[column], 0.0), prices.get(text, 0.0)
        change = min(max(_GAIN * one.excess(_MARGINS), -_FASTEST_FALL), _FASTEST_RISE)
        weight = (stated + price) * math.exp(change)
        if change > 0 and not price and sizes[column]:
            weight = max(weight, change * _FIRST_SHARE * whole / sizes[column])
        new[text] = max(weight - stated, 0.0)
        added += new[text] * sizes[column]
    scale = min(_MOST_SHARE * whole / added, 1.0) if added else 1.0
    return {text: float(scale * price) for text, price in new.items()}
