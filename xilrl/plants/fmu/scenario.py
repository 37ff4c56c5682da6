"""The values that an episode gives an FMU: constants, random draws and the drive cycle."""

from collections.abc import Callable, Sequence

import numpy as np

from xilrl.measurements.units import conversion
from xilrl.plants.fmu.description import ScenarioEntry, Value
from xilrl.plants.fmu.model import Variable
from xilrl.protocol.drive import Drive
from xilrl.protocol.record import Floats

Conversion = Callable[[Floats], Floats]


def drive_conversion(signal: str, unit: str) -> Conversion | None:
    """From a drive's speed or grade to `unit`, if that is a unit of it."""
    if unit and (back := conversion(unit, "km/h" if signal == "speed" else "%")):
        return lambda values: values / back.factor
    if signal == "grade" and (angle := conversion("rad", unit)):
        return lambda percent: np.arctan(percent / 100) * angle.factor
    return None


def sample_drive(drive: Drive, signals: Sequence[tuple[str, Conversion]], sample_time_s: float) -> Floats:
    """A row for each step and one for the end, with a column for each of `signals`."""
    time_s = np.arange(drive.steps(sample_time_s) + 1) * sample_time_s
    sources = {"speed": drive.speed_kmh, "grade": drive.grade_percent}
    return np.column_stack([f(np.interp(time_s, drive.time_s, sources[name])) for name, f in signals])


def draw(entry: ScenarioEntry, variable: Variable, random: np.random.Generator) -> Value:
    if entry.uniform:
        return float(random.uniform(entry.uniform[0], entry.uniform[1]))
    if entry.normal:
        mean, deviation = entry.normal
        return min(max(float(random.normal(mean, deviation)), variable.low), variable.high)
    if entry.choice:
        return entry.choice[random.integers(len(entry.choice))]
    assert entry.value is not None
    return entry.value
