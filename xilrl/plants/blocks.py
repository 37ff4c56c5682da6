"""The blocks of a signal flow diagram, as kernels."""

import numpy as np

from xilrl.jit import kernel
from xilrl.protocol.record import Floats


@kernel
def clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@kernel
def lag(value: float, target: float, time_constant: float, dt: float) -> float:
    """One step of a first-order lag, stable for any `dt`."""
    return value + (target - value) * min(dt / (time_constant + dt / 2), 1.0)


@kernel
def delayed(line: Floats, tick: int, value: float, ticks: float) -> float:
    """`line` is a ring of earlier values. A part of a tick mixes the two that are in effect during one."""
    line[tick % len(line)] = value
    whole = int(ticks)
    newer = line[(tick - whole) % len(line)]
    return float(newer if ticks == whole else newer + (ticks - whole) * (line[(tick - whole - 1) % len(line)] - newer))


@kernel
def backlash(driven: float, driving: float, play: float) -> float:
    return clamp(driven, driving - play / 2, driving + play / 2)


@kernel
def stiction(position: float, asked: float, breakaway: float) -> float:
    """It sticks until it is asked to move this far, and then jumps."""
    return asked if abs(asked - position) > breakaway else position


@kernel
def quantised(value: float, resolution: float) -> float:
    return float(np.rint(value / resolution) * resolution) if resolution else value
