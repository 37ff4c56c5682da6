"""One column of a user's file, from text to numbers."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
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


class Column:
    def __init__(
        self, source: str, heading: str, chunks: list[str], lines: Sequence[int], table_marks: Callable[[], set[str]]
    ) -> None:
        """`table_marks` gives the decimal marks of the other columns, for one that does not show its own."""
        self.heading = heading
        self.chunks = chunks
        """Many cells to a string, a line each: a string per cell would take six times the memory."""
        self._source = source
        self._lines = lines
        self._table_marks = table_marks

    def __len__(self) -> int:
        return len(self._lines)

    def __iter__(self) -> Iterator[str]:
        for chunk in self.chunks:
            yield from chunk.split("\n")

    def only(self, kept: Sequence[bool]) -> "Column":
        """The rows for which `kept` is true."""
        flags = iter(kept)
        parts = (list(compress(chunk.split("\n"), flags)) for chunk in self.chunks)
        chunks = ["\n".join(cells) for cells in parts if cells]
        return Column(self._source, self.heading, chunks, list(compress(self._lines, kept)), self._table_marks)

    def contains(self, text: str) -> bool:
        return any(text in chunk for chunk in self.chunks)

    @property
    def is_empty(self) -> bool:
        return not any(chunk.strip() for chunk in self.chunks)

    def fault(self, row: int, problem: str) -> XilrlError:
        """An error that names the line and the value, and goes on with `problem`."""
        cell = next(cell for index, cell in enumerate(self) if index == row)
        value = f"'{cell:.60}'" if cell else "the empty cell"
        return XilrlError(f"{self._source}, line {self._lines[row]}: {value} under '{self.heading}' {problem}")

    def numbers(self, *, percent: bool = False) -> Floats:
        """A finite number for each row. With `percent`, cells end in that sign."""
        decimal_comma = self._has_decimal_comma()
        parts = [np.zeros(0)]
        for chunk in self.chunks:
            chunk = chunk.replace(".", "").replace(",", ".") if decimal_comma else chunk.replace(",", "")
            if not chunk.isascii() or " " in chunk or "'" in chunk:
                chunk = _GROUP_GAP.sub("", chunk).replace("\u2212", "-")
            cells = chunk.replace("_", "?").split("\n")  # Python alone reads 1_0 as ten.
            if percent:
                cells = [cell[:-1] if cell.endswith("%") else cell * (cell == "0") for cell in cells]
            try:
                parts.append(np.array(list(map(float, cells))))
            except ValueError:
                parts.append(np.array(list(map(_float_or_nan, cells))))
        numbers = np.concatenate(parts)
        if not (finite := np.isfinite(numbers)).all():
            kind = "a percentage like the others" if percent else "a number"
            raise self.fault(int(finite.argmin()), f"is not {kind}; put one there, or delete the line")
        return numbers

    def _has_decimal_comma(self) -> bool:
        marks = _marks(self.chunks)
        if len(marks) == 2:
            first = {mark: self._first_row(_DECIMAL[mark]) for mark in marks}
            raise self.fault(
                max(first.values()),
                f"has another decimal mark than line {self._lines[min(first.values())]}; use one throughout",
            )
        if not marks and (self.contains(",") or self.contains(".")):
            marks = self._table_marks()
            # What pads 1.2 to 1.200 would also pad 900.
            uneven = all(any(map(pattern.search, self.chunks)) for pattern in (_HUNDREDS, _PADDED))
            if len(marks) == 2 or (not marks and (self.contains(",") or uneven)):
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
    fractions = ("\n".join(_FRACTION.findall(_GROUP_GAP.sub("", chunk).replace("\u2212", "-"))) for chunk in chunks)
    return next(filter(None, (_marks([text]) for text in fractions)), set())


def _marks(chunks: list[str]) -> set[str]:
    return {mark for mark, pattern in _DECIMAL.items() if any(mark in text and pattern.search(text) for text in chunks)}


def _float_or_nan(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan
