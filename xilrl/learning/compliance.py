"""How a controller stands to a requirement."""

import math
from collections.abc import Sequence

import numpy as np

from xilrl.config.requirements import Requirement
from xilrl.protocol.record import Record

_STANDARD_ERRORS = 2.0  # A checkpoint is chosen for having done well, so the usual 1.65 would promise too much.
_LEAST_MARGIN, _MOST_MARGIN = 0.005, 0.1  # Of the limit.


class Compliance(Record):
    requirement: Requirement
    value: float | None
    limit: float | None
    """Either is None where a controller did not give the figure."""
    margin: float = 0.0
    """How far inside its limit the value has to be, for other scenarios of the same kind to be inside too."""

    @classmethod
    def of(cls, requirement: Requirement, ours: Sequence[float] | None, theirs: Sequence[float] | None) -> "Compliance":
        """From the figure in each scenario, of the agent and of the reference."""
        limit = requirement.limit({requirement.figure: float(np.mean(theirs))} if theirs else {})
        if not ours or limit is None:
            return cls(requirement=requirement, value=float(np.mean(ours)) if ours else None, limit=limit)
        paired = requirement.bound == "reference" and theirs and len(theirs) == len(ours)
        excesses = np.array(ours) - (requirement.factor * np.array(theirs) if paired else limit)
        error = excesses.std(ddof=1) / math.sqrt(len(ours)) if len(ours) > 1 else 0.0
        margin = min(max(_STANDARD_ERRORS * error, _LEAST_MARGIN * abs(limit)), _MOST_MARGIN * abs(limit))
        return cls(requirement=requirement, value=float(np.mean(ours)), limit=limit, margin=margin)

    @property
    def met(self) -> bool:
        return self.excess() <= 0

    @property
    def reached(self) -> float | None:
        """The value as the requirement states it: a multiple of the reference's, or a plain number."""
        if self.value is None or self.requirement.bound != "reference":
            return self.value
        return self.value / self.limit * self.requirement.factor if self.limit else None

    def excess(self, margins: float = 0.0) -> float:
        """Beyond the limit, or beyond so many margins inside it, as a share of the larger of value and limit.

        It is negative where there is room. Against a limit of 0, anything but 0 counts as 1.
        """
        if self.value is None or self.limit is None:
            return 2.0
        size = max(abs(self.value), abs(self.limit))
        return (self.requirement.sign * (self.value - self.limit) + margins * self.margin) / size if size else 0.0

    def __str__(self) -> str:
        if self.value is None or self.limit is None:
            return f"{self.requirement}: the {'agent' if self.value is None else 'reference'} gave no such figure"
        if self.requirement.bound != "reference":
            return f"{self.requirement}: it is {self.value:.4g}"
        multiple = "" if self.reached is None else f"{self.reached:.3f} * reference, "
        return f"{self.requirement}: it is {multiple}{self.value:.4g} against a limit of {self.limit:.4g}"
