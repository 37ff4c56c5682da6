"""A user's file as a drive cycle."""

from pathlib import Path

import numpy as np

from xilrl.errors import XilrlError
from xilrl.measurements.cycles import headings
from xilrl.measurements.tables.cells import is_value
from xilrl.measurements.tables.clock import clock_seconds
from xilrl.measurements.tables.column import Column
from xilrl.measurements.tables.table import Table, read_tables
from xilrl.measurements.units import factor
from xilrl.protocol.drive import Drive
from xilrl.protocol.record import Floats

MAX_DURATION_H = 48
MAX_SPEED_KMH = 400
MAX_GRADE_PERCENT = 60
USUAL_GRADE_PERCENT = 30
"""No road is steeper for half of a drive."""
STANDSTILL_NOISE_KMH = 0.5
"""A measured speed may dip this far below zero at rest."""
UNNAMED_STEPS_S = (0.0009, 5.0)
"""Times without a unit that lie closer may be a spreadsheet's days, and further apart, milliseconds."""


def read_drive(path: Path, unit: str | None) -> Drive:
    table = _cycle_table(path)
    layout = headings.find_layout(table, unit)
    unit = headings.speed_unit(table, layout.speed, unit)
    grades = headings.possible_grades(table) if layout.grade is None else [layout.grade]
    time, speed, *grade = table.columns([layout.time, layout.speed, *(i for i in grades if i not in layout[:2])])
    if len(time) < 2:
        raise XilrlError(f"{table.source}: a drive cycle needs two rows of values or more")
    time_s = _time_s(time, None if ":" in time.text else headings.time_unit(table, layout.time))
    grade_percent = np.zeros_like(time_s)
    if layout.grade is None:
        for column in grade:
            _rule_out_grade(column)
    elif grade[0].text.strip():
        grade_percent = _grade_percent(grade[0], headings.grade_unit(table, layout.grade))
    return Drive(name=path.stem, time_s=time_s, speed_kmh=_speed_kmh(speed, unit), grade_percent=grade_percent)


def _cycle_table(path: Path) -> Table:
    tables = read_tables(path)
    cycles = [table for table in tables if headings.has_speed(table)] or tables
    if len(cycles) > 1:
        sheets = " and ".join(table.source.removeprefix(f"{path}, ") for table in cycles[:10])
        raise XilrlError(f"{path}: {sheets} may each be the cycle; hide or delete all but one")
    return cycles[0]


def _time_s(column: Column, unit: str | None) -> Floats:
    is_clock = ":" in next(iter(column))
    times = clock_seconds(column) if is_clock else column.numbers()
    with np.errstate(over="ignore"):
        time_s: Floats = (times - times[0]) * factor(unit or "s", "s")
        if times[0] != 0 or unit not in ("s", None):
            # Taking away a Unix time leaves errors of 1e-7 s, which could cost the last control step.
            time_s = time_s.round(6)
    if (late := np.abs(time_s) > MAX_DURATION_H * 3600).any():
        raise column.fault(
            int(late.argmax()),
            f"is more than {MAX_DURATION_H} h from the start, which is the limit; "
            "shorten the cycle, or if these are not seconds, name the unit, as in time_ms",
        )
    steps = np.diff(time_s)
    if (stuck := steps <= 0).any():
        raise column.fault(
            int(stuck.argmax()) + 1,
            "is not later than the time before it; sort the rows by time, delete repeated ones, "
            "or save the times with more decimals",
        )
    if not is_clock and unit is None and not UNNAMED_STEPS_S[0] <= np.median(steps) <= UNNAMED_STEPS_S[1]:
        raise column.fault(1, "may not be in seconds; name the column time_s, time_ms or time_days")
    return time_s


def _speed_kmh(column: Column, unit: str) -> Floats:
    speeds, kmh_per_unit = column.numbers(), factor(unit, "km/h")
    if (fast := speeds > MAX_SPEED_KMH / kmh_per_unit).any():
        raise column.fault(
            int(fast.argmax()),
            f"is an implausible speed: in {unit} it is above {MAX_SPEED_KMH} km/h; "
            f"correct the value, or the unit in the heading or in {headings.UNIT_OPTION}",
        )
    if (backwards := speeds < -STANDSTILL_NOISE_KMH / kmh_per_unit).any():
        raise column.fault(int(backwards.argmax()), "is a negative speed, and a cycle only goes forwards; make it 0")
    return np.where(speeds < 0, 0.0, speeds * kmh_per_unit)


def _rule_out_grade(column: Column) -> None:
    """To leave out a grade would be to drive a level road without a word."""
    values = column.only([is_value(cell) and ":" not in cell for cell in column])
    try:
        sizes = np.abs(values.numbers(percent="%" in values.text))
    except XilrlError:
        sizes = np.ones(len(values))
    if sizes.any() and (headings.in_per_mille(column.heading) or np.median(sizes) <= USUAL_GRADE_PERCENT):
        raise values.fault(
            int((sizes != 0).argmax()),
            "may be the road's grade; if it is, name the column grade_percent, grade_fraction or grade_deg, "
            "and if not, delete the column",
        )


def _grade_percent(column: Column, unit: str | None) -> Floats:
    in_cells = "%" in column.text
    grades = column.numbers(percent=in_cells)
    if in_cells and unit in ("degrees", "radians"):
        raise column.fault(0, f"is a percentage, but the heading says {unit}; correct one of them")
    if in_cells:
        unit = "percent"
    if unit is None and grades.any():
        raise column.fault(
            int((grades != 0).argmax()),
            "has no unit; name the column grade_percent, grade_fraction (rise over run) or grade_deg",
        )
    if unit in ("degrees", "radians"):
        # Clipped, because the tangent of a senseless angle can be small again.
        grades = 100 * np.tan((np.radians(grades) if unit == "degrees" else grades).clip(-1.5, 1.5))
    elif unit == "fraction":
        grades = 100 * grades.clip(-10, 10)
    if (steep := np.abs(grades) > MAX_GRADE_PERCENT).any():
        raise column.fault(
            int(steep.argmax()),
            f"is an implausible grade: in {unit} it is steeper than {MAX_GRADE_PERCENT} %; "
            "correct the value, or the unit in the heading",
        )
    return grades
