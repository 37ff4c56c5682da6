"""Requirements in the twin, which can drive neither the reference controller nor a whole validation."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from xilrl.learning.compliance import Compliance
from xilrl.protocol.episode import Episode
from xilrl.protocol.policy import Policy

_DOUBT = 0.15  # Of the change that the twin promises: a policy that was trained in it finds its errors.


class _Anchor(NamedTuple):
    on_plant: Compliance
    column: int
    in_twin: float


class Aims(NamedTuple):
    """One policy has been on the plant and in the twin. What another changes in the twin, it should change there."""

    anchors: tuple[_Anchor, ...] = ()

    @classmethod
    def of(cls, policy: Policy, compliance: Sequence[Compliance], rehearse: Callable[[Policy], list[Episode]]) -> Self:
        columns = {term.name: column for column, term in enumerate(policy.signature.rewards)}
        known = [one for one in compliance if one.requirement.figure in columns and None not in (one.value, one.limit)]
        means = _means(rehearse(policy)) if known else []
        places = [columns[one.requirement.figure] for one in known]
        return cls(tuple(_Anchor(one, column, means[column]) for one, column in zip(known, places, strict=True)))

    def compliance(self, rehearsal: Sequence[Episode]) -> list[Compliance]:
        """What the plant is expected to show for the policy of this rehearsal."""
        means, expected = _means(rehearsal), []
        for on_plant, column, in_twin in self.anchors:
            before, change = on_plant.value or 0.0, means[column] - in_twin
            change *= before / in_twin if before * in_twin > 0 else 1.0
            margin = on_plant.margin + (_DOUBT * abs(change) if on_plant.limit else 0.0)
            expected.append(on_plant.replace(value=before + change, margin=margin))
        return expected


def _means(episodes: Sequence[Episode]) -> list[float]:
    return list(np.concatenate([episode.terms for episode in episodes]).mean(axis=0).tolist())
