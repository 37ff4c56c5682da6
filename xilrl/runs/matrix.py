"""An evaluation under several conditions."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from xilrl.config.loading import Overrides
from xilrl.errors import XilrlError
from xilrl.protocol.record import Record
from xilrl.runs.score import Comparison

_MOST_CASES = 1000


class Case(Record):
    drive_cycle: str | None
    """None stands for the run's own validation."""
    settings: dict[str, JsonValue]
    """The config values in which the cases differ."""
    comparison: Comparison = Comparison()

    def as_dict(self) -> dict[str, Any]:
        cycle = {"cycle": self.drive_cycle} if self.drive_cycle else {}
        return {**cycle, "settings": self.settings, **self.comparison.as_dict()}


class Matrix(Record):
    cases: tuple[Case, ...]

    def as_dict(self) -> dict[str, list[dict[str, Any]]]:
        """What `--json` prints."""
        return {"cases": [case.as_dict() for case in self.cases]}


def plan_cases(cycles: Sequence[str | Path], vary: Mapping[str, Sequence[Any]], overrides: Overrides) -> list[Case]:
    """Each of `cycles` with each combination of the values in `vary`."""
    if isinstance(cycles, str | Path):
        raise XilrlError(f"cycles needs a list, such as [{str(cycles)!r}]")
    for key, values in vary.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise XilrlError(f"{key} needs a list of at least one value, not {values!r:.60}")
        if key in overrides or (cycles and key.endswith(".drive_cycles")):
            raise XilrlError(f"{key} is both varied and fixed: leave out one of the two")
    if (count := math.prod(map(len, vary.values())) * (len(cycles) or 1)) > _MOST_CASES:
        raise XilrlError(f"these are {count:,} cases, and one evaluation takes at most {_MOST_CASES:,}")
    names: list[str | None] = [str(cycle) for cycle in cycles] or [None]
    return [
        Case.parse({"drive_cycle": name, "settings": dict(zip(vary, values, strict=True))}, "--vary")
        for name, *values in product(names, *vary.values())
    ]
