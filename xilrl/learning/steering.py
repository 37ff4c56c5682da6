"""Finding the weights that meet the requirements: a Lagrange multiplier for each, which is called its price here."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from xilrl.config.requirements import Requirement
from xilrl.learning.compliance import Compliance
from xilrl.protocol.episode import Episode
from xilrl.protocol.record import Floats, Record
from xilrl.protocol.signature import Signature

_MARGINS, _ROOM = 1.5, 0.025  # Training aims further inside than a checkpoint has to be, so that most checkpoints are.
_GAIN, _BALANCE = 5.0, 0.3  # From an excess to the change in a weight's logarithm. The stride limits only the first.
_SHORTEST, _LONGEST = 0.02, 0.55
_LOOK_AHEAD = 6  # Updates. A policy follows its weights with a lag, so without this they wind up (Stooke et al., 2020).
_FIRST_SHARE, _MOST_SHARE = 0.2, 30.0
"""Of the whole reward: what a price adds at first, for each unit of that logarithm, and what all prices may add."""


class Price(Record):
    value: float = 0.0
    """What training takes from the reward for each unit of the required term, besides its weight."""
    excess: float | None = None
    """At the last update."""
    stride: float = 0.0
    """The most that the last update could change the weight's logarithm, with the sign of that change."""


Prices = Mapping[str, Price]
"""By the text of their requirement."""


def unit_surcharges(requirements: Sequence[Requirement], signature: Signature) -> dict[str, Floats]:
    """For each requirement on a reward term, what a price of 1 adds to the reward's factors."""
    names = np.array([term.name for term in signature.rewards], object)
    return {str(one): -1.0 * one.sign * (names == one.figure) for one in requirements if one.figure in names}


def surcharges(prices: Prices, requirements: Sequence[Requirement], signature: Signature) -> Floats:
    units = unit_surcharges(requirements, signature)
    return sum(
        (prices.get(text, Price()).value * unit for text, unit in units.items()), np.zeros(len(signature.rewards))
    )


def term_sizes(episodes: Sequence[Episode]) -> Floats:
    return np.asarray(np.abs(np.concatenate([episode.terms for episode in episodes])).mean(axis=0))


def repriced(
    prices: Prices, compliance: Sequence[Compliance], sizes: Floats, signature: Signature, factors: Floats
) -> dict[str, Price]:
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
        stated, price = max(-one.requirement.sign * factors[column], 0.0), prices.get(text, Price())
        excess = one.excess(_MARGINS) + _ROOM * bool(one.limit)
        trend = excess - price.excess if one.limit and price.excess is not None else 0.0
        wanted = _GAIN * (excess + _LOOK_AHEAD * trend)
        stride = math.copysign(_next_stride(price.stride, wanted), wanted)
        change = min(wanted, stride, key=abs) + _BALANCE * max(excess, 0.0)
        weight = (stated + price.value) * math.exp(change)
        if change > 0 and not price.value and sizes[column]:
            weight = max(weight, change * _FIRST_SHARE * whole / sizes[column])
        new[text] = Price(value=max(weight - stated, 0.0), excess=excess, stride=stride)
        added += new[text].value * sizes[column]
    scale = min(_MOST_SHARE * whole / added, 1.0) if added else 1.0
    return {text: price.replace(value=scale * price.value) for text, price in new.items()}


def _next_stride(last: float, wanted: float) -> float:
    """As in Rprop it shrinks at each turn, so that a learner which follows at once does not swing for ever."""
    return min(max(abs(last) * (1.5 if last * wanted > 0 else 0.6), _SHORTEST), _LONGEST) if last else _LONGEST
