"""Finding a drive cycle by its name or its file."""

from functools import cache
from pathlib import Path

import numpy as np

from xilrl.errors import XilrlError, suggest
from xilrl.measurements.cycles.headings import named_speed_unit
from xilrl.measurements.cycles.reader import read_drive
from xilrl.protocol.drive import Drive

BUILT_IN_CYCLES = ("wltc3b", "udds", "us06", "hwfet", "town", "highway")


def load_cycle(name_or_file: str | Path, unit: str | None = None) -> Drive:
    """A built-in cycle, or else the one in a file. `unit` is for a file whose heading has no speed unit."""
    unit = None if unit is None else named_speed_unit(unit)
    name, path = str(name_or_file), Path(name_or_file)
    if name.lower() in BUILT_IN_CYCLES:
        return _built_in(name.lower())
    try:
        path = path.expanduser()
        found = path.is_file()
    except (OSError, RuntimeError) as error:
        raise XilrlError(f"the drive cycle '{name:.200}' cannot be opened: {error}") from None
    if found:
        return read_drive(path, unit)
    if name and path.is_dir():
        raise XilrlError(f"the drive cycle '{name}' is a folder; name a CSV, text or xlsx file")
    if path.suffix or len(path.parts) > 1:
        raise XilrlError(
            f"there is no drive cycle file {path.absolute()}; "
            f"correct the path, or use one of {', '.join(BUILT_IN_CYCLES)}"
        )
    raise XilrlError(f"unknown drive cycle '{name}', and no such file: {suggest(name, BUILT_IN_CYCLES)}")


def cycle_as_csv(drive: Drive) -> bytes:
    """A file from which `load_cycle` reads the same time, speed and grade, bit for bit."""
    samples = np.column_stack([drive.time_s, drive.speed_kmh, drive.grade_percent])
    parts = [b"time_s,speed_kmh,grade_percent\n"]
    for part in np.array_split(samples, len(samples) // 20_000 + 1):  # Python's floats are large.
        parts.append("".join(f"{t!r},{v!r},{g!r}\n" for t, v, g in part.tolist()).encode())
    return b"".join(parts)


@cache
def _built_in(name: str) -> Drive:
    return read_drive(Path(__file__).parent / "tables" / f"{name}.csv", None)
