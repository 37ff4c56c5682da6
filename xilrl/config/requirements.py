"""The language of requirements, for configs and sweeps alike."""

import re
from collections.abc import Mapping
from typing import Literal, Self

from xilrl.errors import XilrlError
from xilrl.protocol.record import Record

Figures = Mapping[str, float]
"""By name: the return, the plant's metrics, and each reward term's mean over a step."""

_RELATIONS = {"<=": "<=", "≤": "<=", ">=": ">=", "≥": ">="}
_MULTIPLE = re.compile(r"(?:(.+?)\s*\*\s*)?reference(?:\s*\*\s*(.+))?", re.IGNORECASE)


class Requirement(Record):
    figure: str
    side: Literal["<=", ">="]
    bound: float | Literal["reference"]
    factor: float = 1.0
    """On the reference's figure."""

    @classmethod
    def read(cls, text: str) -> Self:
        parts = [part.strip() for part in re.split(f"({'|'.join(_RELATIONS)})", text[:1000])]
        if len(parts) != 3 or not all(parts):
            raise XilrlError(
                f"the requirement {text!r:.200} is not NAME <= BOUND or NAME >= BOUND, as in 'soot <= 0.8 * reference'"
            )
        figure, side, bound = parts[0], _RELATIONS[parts[1]], parts[2]
        try:
            if (multiple := _MULTIPLE.fullmatch(bound)) and not all(multiple.groups()):
                return cls(figure=figure, side=side, bound="reference", factor=multiple[1] or multiple[2] or 1)
            return cls(figure=figure, side=side, bound=bound)
        except ValueError:
            raise XilrlError(
                f"the bound of the requirement {text!r:.200} must be a number with a decimal point and no unit, "
                "the word reference, or a multiple such as 0.8 * reference"
            ) from None

    @property
    def sign(self) -> int:
        """Of a change in the figure that is for the worse."""
        return 1 if self.side == "<=" else -1

    def limit(self, reference: Figures) -> float | None:
        """None where the reference lacks the figure."""
        if self.bound != "reference":
            return self.bound
        return self.factor * reference[self.figure] if self.figure in reference else None

    def is_met(self, figures: Figures, reference: Figures) -> bool:
        value, limit = figures.get(self.figure), self.limit(reference)
        return value is not None and limit is not None and self.sign * (value - limit) <= 0

    def __str__(self) -> str:
        if self.bound != "reference":
            return f"{self.figure} {self.side} {self.bound:.12g}"
        return f"{self.figure} {self.side} {'' if self.factor == 1 else f'{self.factor:.12g} * '}reference"
