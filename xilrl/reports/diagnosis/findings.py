"""What a diagnosis is made of. Texts are whole sentences, with names and keys in backticks."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from xilrl.reports.blocks import number

Kind = Literal[
    "chatter", "saturation", "stuck", "offset", "gain", "improving", "short", "failure", "unknown", "correction"
]


class Step(NamedTuple):
    """What to try. With `code`, the advice ends in a colon."""

    advice: str
    code: str = ""
    """The command to run, or the line to add to the plant."""


class Finding(NamedTuple):
    kind: Kind
    seen: str
    step: Step

    @property
    def text(self) -> str:
        return f"{self.seen} {self.step.advice}"


class Diagnosis(NamedTuple):
    loss: str
    """By how much the agent loses, and in which reward terms."""
    findings: Sequence[Finding]


def amount(value: float, unit: str = "") -> str:
    return f"{number(value, 3)}\N{NO-BREAK SPACE}{unit}" if unit not in ("", "1", "-") else number(value, 3)


def rounded(value: float) -> float:
    """To two digits: a setting that is worked out from one run is no more exact than that."""
    return float(f"{value:.2g}")
