"""Named parameters and states for kernels: numpy records, which numba reads as `engine.displacement_m3`."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from xilrl.protocol.record import Settings

Fields: TypeAlias = Any
"""A numpy record inside a kernel. Its attributes are checked when numba compiles."""


def states(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.float64) for name in names])


def layout(parameters: type[Settings]) -> np.dtype[np.void]:
    """A record with the same names as the settings. A list becomes an array of its default's length."""
    fields: list[tuple[Any, ...]] = []
    for name, value in parameters():
        if isinstance(value, Settings):
            fields.append((name, layout(type(value))))
        else:
            fields.append((name, np.float64, np.shape(value)))
    return np.dtype(fields)


def fill(record: NDArray[np.void], parameters: Settings) -> None:
    for name, value in parameters:
        if isinstance(value, Settings):
            fill(record[name], value)
        else:
            record[name] = value
