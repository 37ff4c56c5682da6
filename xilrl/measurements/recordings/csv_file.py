"""The channels of a CSV file or a workbook."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from xilrl.errors import XilrlError
from xilrl.measurements.recordings.channels import Channel, Match, Offer, Wanted, match_channels, plain_name
from xilrl.measurements.recordings.time_columns import default_time_name, own_times, with_unit_from_name
from xilrl.measurements.tables.cells import is_value
from xilrl.measurements.tables.clock import clock_seconds
from xilrl.measurements.tables.column import Column
from xilrl.measurements.tables.table import Table, read_tables
from xilrl.measurements.units import Linear, is_known
from xilrl.protocol.record import Floats

_WITH_UNIT = re.compile(r"(.*?\S)\s*(?:\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\))")
_WITH_BARE_UNIT = re.compile(r"(.*\S) (?:in|/) (.+)")  # As DIN 461 labels an axis.
_NOT_PLAIN_NUMBER = re.compile(r"^(?![+-]?\d[\d.,]*$).*$", re.MULTILINE)


def read_csv(path: Path, wanted: Sequence[Wanted], time: Wanted) -> list[Channel]:
    """`time` has no name where the user has given none."""
    table, *others = read_tables(path)
    if others:
        raise XilrlError(f"{path} has {len(others) + 1} sheets with tables; hide or delete all but one")
    if not any(table.headings):
        raise XilrlError(f"{table.source}: the columns have no headings; add a line that names them")
    offers = [_offer(heading, number) for number, heading in enumerate(table.headings)]
    time = time._replace(name=time.name or default_time_name(offers))
    namesakes = [o for o in offers if time.name == o.label or plain_name(time.name) == plain_name(o.name)][1:]
    # Only its cells can show that the time is a clock, which needs no unit.
    first, *matches = match_channels(
        table.source, [time._replace(scaling=Linear(1.0)), *wanted], [o for o in offers if o not in namesakes]
    )
    clocks = own_times(table.source, first.offer, [match.offer for match in matches], offers)
    numbers = list(dict.fromkeys(offer.number for offer in (*clocks, *(match.offer for match in matches))))
    columns = dict(zip(numbers, table.columns(numbers), strict=True))
    channels: dict[str, Channel] = {}
    for clock in dict.fromkeys(clocks):
        group = [match for match, own in zip(matches, clocks, strict=True) if own == clock]
        times, *values = _used_rows(time, [columns[offer.number] for offer in (clock, *(m.offer for m in group))])
        time_s = _time_s(table, times, time, clock)
        channels |= {m.wanted.signal: _channel(m, column, time_s) for m, column in zip(group, values, strict=True)}
    return [channels[signal.signal] for signal in wanted]


def _offer(heading: str, number: int) -> Offer:
    # A row of units may have a dash for a heading that has its own unit, or may repeat that.
    plain = heading.removesuffix(" [-]")
    parts = _WITH_UNIT.fullmatch(plain)
    name, unit = (parts[1], parts[2] or parts[3] or "") if parts else (plain, "")
    if not parts and (bare := _WITH_BARE_UNIT.fullmatch(plain)) and is_known(bare[2]) and not bare[2].isdigit():
        name, unit = bare.groups()
    name = name.removesuffix(f" [{unit}]").removesuffix(f" ({unit})")
    return Offer(name, unit.strip(), heading, None, number)


def _used_rows(time: Wanted, columns: list[Column]) -> list[Column]:
    """A slower group of channels ends before the table does."""
    if time.meaning(columns[0].text.rpartition("\n")[2]) is None:
        return columns
    used = np.any([[time.meaning(cell) is None for cell in column] for column in columns], axis=0).tolist()
    return [column.only(used) for column in columns]


def _time_s(table: Table, column: Column, time: Wanted, offer: Offer) -> Floats:
    if ":" in next(iter(column), ""):
        time_s = clock_seconds(column)
    else:
        (match,) = match_channels(table.source, [time._replace(name=offer.name)], [with_unit_from_name(offer)])
        time_s = column.numbers() * match.scaling.factor
    intervals = np.diff(time_s)
    if (backwards := intervals < 0).any():
        raise column.fault(
            int(backwards.argmax()) + 1,
            "is earlier than the time before it; sort the rows by time, or keep one recording per file",
        )
    return time_s


def _channel(match: Match, column: Column, time_s: Floats) -> Channel:
    """Cells that are not numbers are set aside, so that the column can judge the spelling of the rest."""
    in_percent = "%" in column.text
    if in_percent and "%" not in (match.offer.unit, match.wanted.unit):
        raise XilrlError(f"the cells under '{column.heading}' are percentages; set {match.wanted.key}.unit to '%'")
    meanings: dict[int, float] = {}
    if match.wanted.texts or match.wanted.invalid or _NOT_PLAIN_NUMBER.search(column.text):
        for row, cell in enumerate(cells := list(column)):
            if (meaning := match.wanted.meaning(cell)) is not None:
                meanings[row], cells[row] = meaning, "0"
            elif not is_value(cell):
                raise column.fault(row, f"is not a number; {match.wanted.text_remedy(cell[:60])}")
        column = replace(column, text="\n".join(cells))
    values = column.numbers(percent=in_percent)
    values[list(meanings)] = list(meanings.values())
    _check_repeats(column, time_s, values)
    return match.channel(time_s, values)


def _check_repeats(column: Column, time_s: Floats, values: Floats) -> None:
    """Where times were rounded on saving, the last row of each lies in the future of that time."""
    rows = np.flatnonzero(~np.isnan(values))
    repeated = np.diff(time_s[rows]) == 0
    differing = repeated & (np.diff(values[rows]) != 0)
    if repeated.sum() > len(rows) / 4 and differing.any():
        raise column.fault(
            int(rows[differing.argmax() + 1]),
            "has the same time as the value before it, as many have; save the times with more decimals",
        )
