"""A text file or a workbook as rows of cells."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from datetime import date, time, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from xilrl.errors import XilrlError
from xilrl.measurements.text import decode

MAX_TEXT_BYTES = 300_000_000
MAX_WORKBOOK_BYTES = 100_000_000
"""Unpacked. A byte of a workbook takes far longer to read than a byte of text."""
MAX_LINES = 4_000_000
PROBE_ROWS = 500
"""The layout of a file is judged by this many rows."""

SPACES = " "
_SEPARATORS = ("\t", ";", ",", "|", SPACES)
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".mat", ".mdf", ".mf4", ".parquet", ".zip", ".gz")
_NUMBER = r"[+\-\u2212]?[.,]?\d(?:[\d.,]|[\s'\u2019](?=\d{3}))*(?:e[+-]?\d+)?\s?%?"
DATE = r"\d{1,4}[./-]\d\d?[./-]\d{1,4}|(?:\d\d?[ -][a-z]{3,9}|[a-z]{3,9} \d\d?,?)[ -]\d{2,4}"
_TIME = rf"(?:(?:{DATE}),?[ T]+)?\d+:\d[\d:.,]*\s?(?:[ap]m|z|utc|[+-][\d:]+)?"
_VALUE = re.compile(f"{_NUMBER}|{_TIME}", re.IGNORECASE)

Row = tuple[int, list[str]]
"""The line number that an editor shows, and the cells."""


class Sheet(NamedTuple):
    source: str
    """How a message names it."""
    rows: Callable[[], Iterator[Row]]
    """Starts at the top each time, and leaves out empty rows."""
    separator: str | None
    """None in a workbook."""


def is_value(cell: str) -> bool:
    """Whether the cell looks like a number or a time, in any country's spelling."""
    return len(cell) < 100 and _VALUE.fullmatch(cell.strip()) is not None


def read_sheets(path: Path) -> list[Sheet]:
    """The visible sheets of a workbook, or a text file as one sheet."""
    if path.suffix.lower() in _OTHER_FORMATS:
        raise XilrlError(f"{path}: {path.suffix} files cannot be read; save it as CSV or xlsx")
    try:
        _check_size(path, path.stat().st_size, MAX_TEXT_BYTES, "the file")
        content = path.read_bytes()
    except OSError as error:
        raise XilrlError(f"{path} cannot be read: {error.strerror}") from None
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _workbook_sheets(path, content)
    content = decode(content).encode()  # Lines are read from UTF-8: a `StringIO` takes four bytes for each character.
    if (lines := max(content.count(b"\n"), content.count(b"\r"))) > MAX_LINES:
        raise XilrlError(
            f"{path} has {lines:,} lines, and the limit is {MAX_LINES:,}; shorten it or lower its sample rate"
        )
    sheets = [Sheet(str(path), partial(_text_rows, path, content, mark), mark) for mark in _SEPARATORS]
    return [max(sheets, key=_fit)]


def _check_size(path: Path, size: int, limit: int, what: str) -> None:
    if size > limit:
        raise XilrlError(
            f"{path}: {what} has {size / 1e6:.0f} MB, and the limit is {limit / 1e6:.0f} MB; "
            "save only the columns that are needed, as CSV"
        )


def _fit(sheet: Sheet) -> tuple[int, int]:
    """The right separator gives the most rows of values, with the least else in them."""
    rows = others = 0
    try:
        for _, cells in islice(sheet.rows(), PROBE_ROWS):
            if (values := sum(map(is_value, cells))) >= 2:
                rows, others = rows + 1, others + sum(bool(cell.strip()) for cell in cells) - values
    except XilrlError:
        pass  # Quotes can look broken under the wrong separator. Under the right one the fault comes again.
    return rows, -others


def _text_rows(path: Path, content: bytes, separator: str) -> Iterator[Row]:
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8")
    lines = (line.strip().replace("\t", " ").replace("\xa0", " ") for line in text) if separator == SPACES else text
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if len(cells) == 1 and separator in cells[0]:
                cells = _unpacked(cells[0], separator)
            if "".join(cells).strip():
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise XilrlError(
            f"{path}, line {line}: this is not a row of a table; close its quotes, or save the file as CSV"
        ) from None


def _unpacked(cell: str, separator: str) -> list[str]:
    """A spreadsheet that took each line for one cell has saved it in quotes."""
    cells = cell.split(separator)
    return cells if sum(map(is_value, cells)) >= 2 else [cell]


def _workbook_sheets(path: Path, content: bytes) -> list[Sheet]:
    import openpyxl  # Takes 0.1 s, which most runs need not spend.

    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
        _check_size(path, unpacked, MAX_WORKBOOK_BYTES, "the unpacked workbook")
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which do not matter.
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except XilrlError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise _damaged(path, error) from None
    return [
        Sheet(f"{path}, sheet '{sheet.title}'", partial(_workbook_rows, path, sheet), None)
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
    ]


def _workbook_rows(path: Path, sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs record a wrong extent, which would cut the table short.
    try:
        for line, row in enumerate(sheet.iter_rows(), 1):
            cells = [_as_text(cell) for cell in row]
            if "".join(cells).strip():
                yield line, cells
    except Exception as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, error: Exception) -> XilrlError:
    return XilrlError(f"{path} is not a readable workbook ({error}); save it as xlsx without a password")


def _as_text(cell: Any) -> str:
    match cell.value:
        case None:
            return ""
        case bool() | str() as value:
            return str(value)
        case int() | float() as value:
            # A cell that shows 2.5% holds 0.025. A quoted or escaped sign is only a label.
            percent = "%" in cell.number_format and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format)
            text = f"{value * 100:.15g}" if percent else repr(value)
            # A fourth decimal keeps 1.234 from looking like a thousand and more.
            return text + "0" * (text[-4:-3] == ".") + "%" * percent
        case timedelta() as value:
            minutes, seconds = divmod(value.total_seconds(), 60)
            return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
        case date() | time() as value:
            return value.isoformat()
    return str(cell.value)
