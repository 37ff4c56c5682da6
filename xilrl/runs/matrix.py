"""An evaluation under several conditions."""

from typing import Any

from pydantic import JsonValue

from xilrl.protocol.record import Record
from xilrl.runs.score import Comparison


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
