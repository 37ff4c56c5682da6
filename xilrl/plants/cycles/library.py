"""Finding a drive cycle by name."""

from pathlib import Path

import numpy as np

from xilrl.errors import XilrlError, suggest
from xilrl.protocol.drive import Drive

BUILT_IN_CYCLES = ("wltc3b", "udds", "us06", "hwfet", "town", "highway")


def load_cycle(name_or_file: str | Path, unit: str | None = None) -> Drive:
    name = str(name_or_file).lower()
    path = Path(__file__).parent / "tables" / f"{name}.csv" if name in BUILT_IN_CYCLES else Path(name_or_file)
    if not path.is_file():
        raise XilrlError(f"unknown drive cycle '{name_or_file}': {suggest(name, BUILT_IN_CYCLES)}")
    time_s, speed_kmh, *grade = np.loadtxt(path, delimiter=",", skiprows=1).T
    grade_percent = grade[0] if grade else np.zeros_like(time_s)
    return Drive(name=path.stem, time_s=time_s, speed_kmh=speed_kmh, grade_percent=grade_percent)


def cycle_as_csv(drive: Drive) -> bytes:
    """A file that `load_cycle` reads back bit for bit."""
    rows = zip(drive.time_s.tolist(), drive.speed_kmh.tolist(), drive.grade_percent.tolist(), strict=True)
    return ("time_s,speed_kmh,grade_percent\n" + "".join(f"{t!r},{v!r},{g!r}\n" for t, v, g in rows)).encode()
