"""The rows of a `metrics.csv` that a spreadsheet has saved in its own way."""

import logging
from pathlib import Path

from xilrl.errors import XilrlError
from xilrl.measurements.tables.cells import is_value
from xilrl.measurements.tables.column import Column
from xilrl.measurements.tables.formulas import from_spreadsheet_text
from xilrl.measurements.tables.table import read_tables

HASH = "policy_hash"
"""The one column that holds no numbers."""

log = logging.getLogger(__name__)


def saved_rows(path: Path) -> list[dict[str, str]]:
    """With plain numbers, and without the user's columns of remarks."""
    (table,) = read_tables(path)
    if "cycle" not in table.headings:
        raise XilrlError(f"{path} has no column 'cycle'")
    names = dict.fromkeys(filter(None, ("cycle", *table.headings)))
    cycles, *others = table.columns([table.headings.index(name) for name in names])
    if not (whole := cycles.numbers() % 1 == 0).all():
        raise cycles.fault(int(whole.argmin()), "is no cycle; delete the line")
    cells = {
        from_spreadsheet_text(column.heading): list(column) if column.heading == HASH else _plain(column)
        for column in (cycles, *others)
    }
    cells = {name: column for name, column in cells.items() if column}
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


def _plain(column: Column) -> list[str]:
    """Empty for a column of nothing but text."""
    filled = [is_value(cell) and ":" not in cell for cell in column]
    if texts := [row for row, cell in enumerate(column) if cell not in ("", "nan", "inf", "-inf") and not filled[row]]:
        log.warning("%s", column.fault(texts[0], "is not a number, and is left out"))
        if not any(filled):
            return []
    percent = "%" in (values := column.only(filled)).text
    numbers = iter((values.numbers(percent=percent) / (100 if percent else 1)).tolist())
    return [repr(next(numbers)).removesuffix(".0") if has_number else "" for has_number in filled]
