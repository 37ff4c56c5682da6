"""One column of a user's file, from text to numbers."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from xilrl.errors import XilrlError
from xilrl.protocol.record import Floats

_GROUP_GAP = re.compile(r"(?<=\d)[ \xa0\u202f'\u2019](?=\d{3}(?!\d))")
# A cell in which the mark cannot be one that groups thousands.
_DECIMAL = {
    ",": re.compile(r"^(?![+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?%?$).*,\d", re.MULTILINE),
    ".": re.compile(r"^(?![+-]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?%?$).*\.\d", re.MULTILINE),
}
_FRACTION = re.compile(r"^[+-]?\d*(?:[.,]\d{3})*[.,]\d+(?:[eE][+-]?\d+)?%?$", re.MULTILINE)
_HUNDREDS = re.compile(r"^-?\d{3}$", re.MULTILINE)
_PADDED = re.compile(r"\.\d\d0$", re.MULTILINE)


@dataclass(frozen=True)
class Column:
    source: str
    heading: str
    text: str
    """A line for each cell: a string for each would take six times the memory."""
    lines: Sequence[int]
    table_marks: Callable[[], set[str]]
    """Gives the decimal marks of the other columns, for one that does not show its own."""

    def __len__(self) -> int:
        return len(self.lines)

    def __iter__(self) -> Iterator[str]:
        return iter(self.text.split("\n") if self.lines else ())

    def only(self, kept: Sequence[bool]) -> "Column":
        """The rows for which `kept` is true."""
        return replace(self, text="\n".join(compress(self, kept)), lines=list(compress(self.lines, kept)))

    def fault(self, row: int, problem: str) -> XilrlError:
        """An error that names the line and the value, and goes on with `problem`."""
        cell = list(self)[row]
        value = f"'{cell:.60}'" if cell else "the empty cell"
        return XilrlError(f"{self.source}, line {self.lines[row]}: {value} under '{self.heading}' {problem}")

    def numbers(self, *, percent: bool = False) -> Floats:
        """A finite number for each row. With `percent`, cells end in that sign."""
        text = self.text.replace(".", "").replace(",", ".") if self._has_decimal_comma() else self.text.replace(",", "")
        if not text.isascii() or " " in text or "'" in text:
            text = _ungrouped(text)
        cells = iter(replace(self, text=text.replace("_", "?")))  # Python alone reads 1_0 as ten.
        if percent:
            cells = (cell[:-1] if cell.endswith("%") else cell * (cell == "0") for cell in cells)
        numbers = np.fromiter(map(_float_or_nan, cells), np.float64)
        if not (finite := np.isfinite(numbers)).all():
            kind = "a percentage like the others" if percent else "a number"
            raise self.fault(int(finite.argmin()), f"is not {kind}; put one there, or delete the line")
        return numbers

    def _has_decimal_comma(self) -> bool:
        marks = _marks(self.text)
        if len(marks) == 2:
            first = {mark: self._first_row(_DECIMAL[mark]) for mark in marks}
            raise self.fault(
                max(first.values()),
                f"has another decimal mark than line {self.lines[min(first.values())]}; use one throughout",
            )
        if not marks and ("," in self.text or "." in self.text):
            marks = self.table_marks()
            # What pads 1.2 to 1.200 would also pad 900.
            uneven = _HUNDREDS.search(self.text) and _PADDED.search(self.text)
            if len(marks) == 2 or (not marks and ("," in self.text or uneven)):
                raise self.fault(
                    self._first_row(re.compile(".*[.,]")),
                    "has a mark that may set off decimals or thousands; "
                    "save the numbers with a decimal point and without thousands separators",
                )
        return marks == {","}

    def _first_row(self, pattern: re.Pattern[str]) -> int:
        return next(row for row, cell in enumerate(self) if pattern.match(cell))


def first_decimal_marks(chunks: Iterable[str]) -> set[str]:
    """Those of the first chunk that shows any. The marks in dates, clock times and words say nothing about numbers."""
    fractions = ("\n".join(_FRACTION.findall(_ungrouped(chunk))) for chunk in chunks)
    return next(filter(None, map(_marks, fractions)), set())


def _marks(text: str) -> set[str]:
    return {mark for mark, pattern in _DECIMAL.items() if mark in text and pattern.search(text)}


def _ungrouped(text: str) -> str:
    return _GROUP_GAP.sub("", text).replace("\u2212", "-")


def _float_or_nan(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan
