"""The interface that every rig driver implements: named variables to read and write."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from xilrl.errors import RigUnavailableError, XilrlError
from xilrl.protocol.record import Floats


class LinkError(RigUnavailableError):
    """The rig cannot be reached just now. The driver is closed, and a new one may succeed."""


class Variable(NamedTuple):
    writable: bool
    low: float = -math.inf
    high: float = math.inf
    """The physical values that it can carry."""
    unit: str | None = None
    """None where the rig does not say."""
    size: int = 1
    resolution: float = 0.0
    offset: float = 0.0
    """An integer variable carries only `offset` plus whole multiples of `resolution`. Any other has no resolution."""

    def saturate(self, value: float) -> float:
        if not math.isfinite(value):
            raise XilrlError(f"{value} cannot be written to a rig")
        return min(max(value, self.low), self.high)


class Reading(NamedTuple):
    values: Floats
    """NaN for a value that has not arrived yet, or that the rig marks as invalid."""
    age_s: float = 0.0
    """Since the oldest of them arrived, less the time for which it holds. 0 for a driver that asks at every read."""


class Rig(ABC):
    """A connection to a rig, in the rig's physical units. `RigContract` tests what is promised here."""

    takes_two_threads = False
    """Whether a second thread may `write` while the first is in another call."""

    @abstractmethod
    def __init__(self, options: Mapping[str, Any], folder: Path) -> None:
        """Connect, and write nothing. `options` is the rig file's `[connection]`, and `folder` is where it lies."""

    @abstractmethod
    def describe(self, name: str) -> Variable:
        """Raises an `XilrlError` that names the variable if there is none."""

    @abstractmethod
    def read(self, names: Sequence[str]) -> Reading:
        """The newest values, none older than the first. Never waits for newer ones."""

    @abstractmethod
    def write(self, values: Mapping[str, float]) -> None:
        """No value arrives before those that precede it. Each passes through `Variable.saturate`."""

    @abstractmethod
    def close(self) -> None:
        """May be called twice."""

    def longest_hold_s(self, names: Sequence[str]) -> float:
        """For how long a value may stand for the present one, because the rig sends it less often than the first."""
        return 0.0

    def why_read_only(self, name: str) -> str:
        return "name one that can"

    def diagnose(self, names: Sequence[str], stale_s: float) -> str:
        """Why any of these is NaN, or has an age above `stale_s`. Empty if none is, or if the driver cannot tell."""
        return ""

    def subscribe(self, names: Sequence[str], period_s: float) -> None:  # noqa: B027
        """With the policy on the PC, `read` will be asked for these in every period. The rig may send them unasked."""

    def read_array(self, name: str, first: int, count: int) -> Floats:
        """Elements of an array, counted row by row. Only a policy on the target needs the two array methods."""
        raise XilrlError(f'{type(self).__name__} cannot read arrays: set policy_on = "pc"')

    def write_array(self, name: str, values: Floats) -> None:
        raise XilrlError(f'{type(self).__name__} cannot write arrays: set policy_on = "pc"')


class CapturingRig(Rig):
    """A rig that can tell every value that a variable takes."""

    @abstractmethod
    def recording(self, names: Sequence[str]) -> AbstractContextManager[Callable[[], Floats]]:
        """Gives a function for the samples since its last call, up to the one that `read` has shown last.

        Each is a row, with a column for each element of these variables.
        """
