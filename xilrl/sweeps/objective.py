"""The one measure that all trials of a sweep are held to."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, Self

import numpy as np

from xilrl.errors import XilrlError
from xilrl.protocol.record import Record
from xilrl.protocol.signature import Signature
from xilrl.runs.score import Score

Figures = dict[str, float]
"""The plant's metrics over a complete validation, and its `return` on the common reward."""


class Requirement(Record):
    figure: str
    side: Literal["<=", ">="]
    bound: float | Literal["reference"]

    @classmethod
    def read(cls, text: str) -> Self:
        if not (match := re.fullmatch(r"\s*(.+?)\s*(<=|>=)\s*(\S+)\s*", text)):
            raise XilrlError(f"--require {text}: write NAME<=BOUND or NAME>=BOUND in quotes, as in 'soot_g<=reference'")
        try:
            return cls(figure=match[1], side=match[2], bound=match[3])
        except ValueError:
            raise XilrlError(f"--require {text}: the bound must be a number or the word reference") from None

    def is_met(self, figures: Figures, reference: Figures) -> bool:
        value = figures.get(self.figure)
        bound = reference.get(self.figure) if self.bound == "reference" else self.bound
        if value is None or bound is None:
            return False
        return value <= bound if self.side == "<=" else value >= bound

    def __str__(self) -> str:
        return f"{self.figure}{self.side}{self.bound}".removesuffix(".0")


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
        return score.metrics | {"return": float(np.dot(score.terms, signature.reward_factors(self.reward)))}

    def merit(self, figures: Figures) -> float | None:
        """Higher is better."""
        value = figures.get(self.figure)
        return value if value is None or self.highest_wins else -value
