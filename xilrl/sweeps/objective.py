"""The one measure that all trials of a sweep are held to."""

import re
from collections.abc import Iterable, Mapping
from typing import Self

import numpy as np

from xilrl.config.requirements import Requirement
from xilrl.protocol.record import Record
from xilrl.protocol.signature import Signature
from xilrl.runs.score import Score

Figures = dict[str, float]
"""Those of a complete validation, with its `return` on the common reward."""


class Objective(Record):
    figure: str
    highest_wins: bool
    reward: dict[str, float]
    """The common weights. A trial's own return would rank the smallest weights first."""
    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def read(cls, rank_by: str, require: Iterable[str], reward: Mapping[str, float]) -> Self:
        """The highest return wins and the lowest metric, unless `rank_by` starts with `min:` or `max:`."""
        figure = re.sub("^(min|max):", "", rank_by)
        highest_wins = rank_by == "return" or rank_by.startswith("max:")
        requirements = tuple(map(Requirement.read, require))
        return cls(figure=figure, highest_wins=highest_wins, reward=dict(reward), requirements=requirements)

    @property
    def names(self) -> list[str]:
        """The figures that decide."""
        return list(dict.fromkeys([self.figure, *(requirement.figure for requirement in self.requirements)]))

    def measure(self, score: Score | None, signature: Signature) -> Figures:
        """Nothing, unless the validation was complete."""
        if score is None or score.problem:
            return {}
        terms = {name: value for name, value in score.figures.items() if name in self.names}
        return terms | score.metrics | {"return": float(np.dot(score.terms, signature.reward_factors(self.reward)))}

    def merit(self, figures: Figures) -> float | None:
        """Higher is better."""
        value = figures.get(self.figure)
        return value if value is None or self.highest_wins else -value
