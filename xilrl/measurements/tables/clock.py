"""Clock times and timestamps as seconds."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime

import numpy as np

from xilrl.measurements.tables.cells import DATE
from xilrl.measurements.tables.column import Column
from xilrl.protocol.record import Floats

DAY_S = 86_400
_MONTHS = {name: n for n, name in enumerate(re.findall("...", "janfebmaraprmayjunjulaugsepoctnovdec"), 1)}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:[^mM]*$")
_CLOCK = re.compile(
    rf"(?:(?P<date>{DATE}),?[ T]+)?"
    r"(?:(?P<hours>\d{1,6}):)?(?P<minutes>\d{1,6}):(?P<seconds>[0-5]\d(?P<fraction>[.,]\d+)?)"
    r"\s?(?P<half>[ap]m)?",
    re.IGNORECASE,
)


def clock_seconds(column: Column) -> Floats:
    """Seconds since the midnight before its start, for a column such as 0:01:30.5 or 2024-03-01T12:00:00Z."""
    read = _iso_seconds if _ISO_DATE.match(next(iter(column))) else _local_seconds
    return np.fromiter(read(column), np.float64, len(column))


def _iso_seconds(column: Column) -> Iterator[float]:
    start = None
    for row, cell in enumerate(column):
        try:
            moment = datetime.fromisoformat(cell.replace(" UTC", "Z"))
            start = start or moment.replace(hour=0, minute=0, second=0, microsecond=0)
            yield (moment - start).total_seconds()
        except (ValueError, TypeError):
            raise column.fault(row, "is not a timestamp; write all as 2024-03-01 12:00:00.5") from None


def _local_seconds(column: Column) -> Iterator[float]:
    says_minutes = re.search(r"(?<![:\w])m(m|in):s", column.heading, re.IGNORECASE)
    days, last_date, last_s = 0, None, 0.0
    for row, cell in enumerate(column):
        clock = _CLOCK.fullmatch(cell)
        if clock is None:
            raise column.fault(row, "is not a time; write all as h:mm:ss, or all as seconds")
        if clock["hours"] is None and (clock["date"] or not (clock["fraction"] or says_minutes)):
            raise column.fault(
                row, "may be h:mm or mm:ss; write h:mm:ss, or name the column 'time [mm:ss]' if it is that"
            )
        hours = int(clock["hours"] or 0)
        if clock["half"]:
            hours = hours % 12 + 12 * (clock["half"].lower() == "pm")
        seconds = hours * 3600 + int(clock["minutes"]) * 60 + float(clock["seconds"].replace(",", "."))
        if row and clock["date"] != last_date:
            if not {day + 1 for day in _days(last_date)} & _days(clock["date"]):
                raise column.fault(row, "is not on the same or the next day; keep one drive per file")
            days += 1
        elif last_date is None and DAY_S - 3600 < last_s < DAY_S and seconds < 3600:
            days += 1  # Midnight.
        last_date, last_s = clock["date"], seconds
        yield days * DAY_S + seconds


def _days(text: str | None) -> set[int]:
    """Each day that 01/02/24 may be. The order of day and month does not matter to a drive's duration."""
    days: set[int] = set()
    if text:
        parts = re.findall(r"\w+", text.lower())
        first, second, third = (int(part) if part.isdigit() else _MONTHS.get(part[:3], 0) for part in parts)
        for year, month, day in ((first, second, third), (third, second, first), (third, first, second)):
            with suppress(ValueError):
                days.add(date(year, month, day).toordinal())
    return days
