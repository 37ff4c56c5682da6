"""Between a variable's physical values and the raw numbers that a rig stores."""

import math
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np

from xilrl.minion.rigs.rig import Variable
from xilrl.protocol.record import Floats

NO_LIMITS = (0.0, 0.0)
"""As A2L and DBC files say it."""
_ROUNDING_ERROR = Fraction(1, 10**6)  # Of a step: 3 * 0.1 is within a limit of 0.3.


class Scaling(NamedTuple):
    """The physical value is `factor * raw + offset`."""

    factor: float
    offset: float
    whole: bool
    """Whether the raw numbers are integers."""
    low: float
    high: float
    raw_low: float
    raw_high: float
    """The outermost raw numbers that the type holds and that mean a value from `low` to `high`."""

    @classmethod
    def of(cls, kind: str, bits: int, factor: float, offset: float, limits: tuple[float, float] = NO_LIMITS) -> Self:
        """`kind` is numpy's letter: `u`, `i` or `f`. Raises a ValueError if no raw number is within the `limits`."""
        if not (factor and math.isfinite(factor) and math.isfinite(offset)):
            raise ValueError(f"it has the factor {factor:g} and the offset {offset:g}")
        if kind == "f" and bits not in (16, 32, 64):
            raise ValueError(f"it is a float of {bits} bits")
        real = np.dtype(f"f{bits // 8 if kind == 'f' else 8}").type
        least, most = raw_range(kind, bits)
        low, high = sorted(float(end) * factor + offset for end in (least, most))
        if limits != NO_LIMITS:
            low, high = max(low, limits[0]), min(high, limits[1])
        first, last = (
            min(max((end - offset) / factor, least), most) for end in (low, high)[:: 1 if factor > 0 else -1]
        )
        if kind != "f":
            first, last = math.ceil(Fraction(first) - _ROUNDING_ERROR), math.floor(Fraction(last) + _ROUNDING_ERROR)
        first, last = _at_least(first, real), -_at_least(-last, real)
        if low > high or first > last:
            raise ValueError(f"it can hold no value within its limits of {limits[0]:g} to {limits[1]:g}")
        return cls(factor, offset, kind != "f", low, high, first, last)

    def variable(self, writable: bool, unit: str | None = None, size: int = 1) -> Variable:
        resolution, offset = (abs(self.factor), self.offset) if self.whole else (0.0, 0.0)
        return Variable(writable, self.low, self.high, unit or None, size, resolution, offset)

    def to_raw(self, values: Floats) -> Floats:
        """The nearest raw numbers within the limits."""
        raw = (values - self.offset) / self.factor
        return np.minimum(np.maximum(np.rint(raw) if self.whole else raw, self.raw_low), self.raw_high)


def raw_range(kind: str, bits: int) -> tuple[float, float]:
    if kind == "f":
        largest = float(np.finfo(f"f{bits // 8}").max)
        return -largest, largest
    return (0, 2**bits - 1) if kind == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def _at_least(bound: float, real: type[np.floating]) -> float:
    """The first number of the type that is not below `bound`."""
    nearest = real(bound)
    return float(nearest if float(nearest) >= bound else np.nextafter(nearest, real(math.inf)))
