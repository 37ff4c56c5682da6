"""Finding a drive cycle by name."""

from functools import cache
from pathlib import Path

import numpy as np

from xilrl.errors import XilrlError, suggest
from xilrl.protocol.drive import Drive

BUILT_IN_CYCLES = ("wltc3b", "udds", "us06", "hwfet", "town", "highway")


@cache
def load_cycle(name: str) -> Drive:
    if name not in BUILT_IN_CYCLES:
        raise XilrlError(f"unknown drive cycle '{name}': {suggest(name, BUILT_IN_CYCLES)}")
    time_s, speed_kmh = np.loadtxt(
        Path(__file__).parent / "tables" / f"{name}.csv", delimiter=",", skiprows=1
    ).T
    return Drive(name=name, time_s=time_s, speed_kmh=speed_kmh, grade_percent=np.zeros_like(time_s))
