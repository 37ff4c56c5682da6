"""A user's file as headings and columns of numbers. Nothing here knows what the columns mean."""

import csv
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path

from xilrl.errors import XilrlError
from xilrl.measurements.tables.cells import PROBE_ROWS, SPACES, Row, Sheet, is_value, read_sheets
from xilrl.measurements.tables.column import Column, first_decimal_marks
from xilrl.measurements.tables.tool_headings import FIRST_VALUES, plain_rows

_CHUNK_ROWS = 20_000
_UNIT_CELL = re.compile(
    r"[\[(].*[\])]|(in )?(\w{1,3}/\w{1,3}|[%°-]|m?s|sec\w*|sek(\.|unden)?|min|[km]ph|kmh|deg)", re.I
)
# Where headings are not separated as the values are: by wide gaps, as "Time (s) Speed (mph)",
# as the EPA's "Test Time, secs Target Speed, mph", or as single words.
_HEADING_PATTERNS = (r"\S+(?: \S+)*", r"[^\[(]+[\[(].*?[\])]", r"[^,]+, \S+", r"\S+(?: [\[(].*?[\])])?")
_TIME_HEADING = re.compile(r"(time|zeit)|\b(t|temps|tiempo|tempo)(\b|_)", re.I)


class Table:
    """The block of values in a sheet, without the titles above it and the notes below."""

    def __init__(self, sheet: Sheet, above: list[Row], first: Row, width: int) -> None:
        self.source = sheet.source
        self.headings = _headings([cells for _, cells in above], width, sheet.separator)
        """With the unit in brackets where a row of units follows. Empty where a column has none."""
        self.heading_line = above[-1][0] if above else first[0]
        self._sheet = sheet
        self._first_line = first[0]

    def columns(self, indices: Sequence[int]) -> list[Column]:
        """Read these columns, and only these. A row is data if it has a value in the first of them."""
        lines = array("q")
        chunks: list[list[str]] = [[] for _ in indices]
        rows = self._body(indices[0], max(indices) + 1, lines)
        while batch := list(islice(rows, _CHUNK_ROWS)):
            for index, texts in zip(indices, chunks, strict=True):
                cells = map(str.strip, map(itemgetter(index), batch))
                texts.append("\0".join(cells).replace("\n", " ").replace("\0", "\n"))
                if texts[-1].count("\n") != len(batch) - 1:
                    raise XilrlError(f"{self.source} is damaged: it has null bytes; save it again as CSV")

        @cache
        def marks() -> set[str]:
            """The columns that are in use count first: others may hold anything, and mean reading the file again."""
            in_use = map("\n".join, zip(*chunks, strict=True))
            return first_decimal_marks(chain(in_use, self._all_cells(indices[0])))

        return [
            Column(self.source, self.headings[index] or f"column {index + 1}", "\n".join(texts), lines, marks)
            for index, texts in zip(indices, chunks, strict=True)
        ]

    def _all_cells(self, key: int) -> Iterator[str]:
        rows = self._body(key, key + 1, array("q"))
        while batch := list(islice(rows, PROBE_ROWS)):
            yield "\n".join(map(str.strip, chain.from_iterable(batch)))

    def _body(self, key: int, needed: int, lines: "array[int]") -> Iterator[list[str]]:
        separator, width = self._sheet.separator, len(self.headings)
        note: Row | None = None
        for line, cells in self._sheet.rows():
            if line < self._first_line or _is_comment(cells):
                continue
            count = len(cells)
            if count < needed:
                cells += [""] * (needed - count)
            if not cells[key][:1].isdigit() and _is_note(cells, key):
                note = note or (line, cells)
                continue
            if note:
                raise XilrlError(
                    f"{self.source}, line {note[0]}: '{' '.join(note[1]).strip():.60}' stands among "
                    "the values; delete the line, or keep one table per file"
                )
            # A cell too many, or between spaces one too few, moves values under the wrong heading.
            if separator and count != width and (separator == SPACES or "".join(cells[width:]).strip()):
                raise XilrlError(
                    f"{self.source}, line {line}: '{separator.join(cells).strip():.60}' has {count} cells, "
                    f"but the table has {width} columns; give each column one heading and one value, "
                    "and separate them with semicolons if the numbers have commas"
                )
            lines.append(line)
            yield cells


def read_tables(path: Path) -> list[Table]:
    """The table of a text file, or one for each sheet of a workbook that has one."""
    if tables := [table for sheet in read_sheets(path) if (table := _find_table(sheet))]:
        return tables
    raise XilrlError(
        f"{path}: there is no table of numbers in its first {PROBE_ROWS} rows; it needs two columns or more, "
        "a row for each sample, and to be saved as CSV or as xlsx"
    )


def _find_table(sheet: Sheet) -> Table | None:
    rows = list(islice(sheet.rows(), PROBE_ROWS))
    first = next((number for number, (_, cells) in enumerate(rows) if cells[0].lower() == FIRST_VALUES), 0)
    values = [
        set() if number < first or _is_comment(cells) else {i for i, cell in enumerate(cells) if is_value(cell)}
        for number, (_, cells) in enumerate(rows)
    ]
    # Lines such as "Date, 2024, Rate, 10" have values too, but not where most rows have them.
    layouts = Counter(frozenset(found) for found in values if len(found) >= 2)
    if not layouts:
        return None
    usual = layouts.most_common(1)[0][0]
    start = full = next(index for index, found in enumerate(values) if found >= usual)
    # A first row with a faulty cell is still data: it must be reported, and not taken for a heading.
    for index in reversed(range(full)):
        if values[index] & usual:
            start = index
        elif not _is_comment(rows[index][1]):
            break
    return Table(sheet, rows[:start], rows[start], max(usual) + 1)


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith(("#", "//")) and not cells[0].startswith(("#N/A", "#REF", "#VALUE", "#DIV"))


def _is_note(cells: list[str], key: int) -> bool:
    # A column that is shorter than the others may be filled up with NaN.
    first = next((cell for cell in cells if cell.strip().lower() not in ("", "nan")), "")
    return not is_value(cells[key]) and not is_value(first)


def _headings(above: list[list[str]], width: int, separator: str | None) -> tuple[str, ...]:
    if not any(_TIME_HEADING.search(" ".join(cells)) for cells in above if "".join(cells[1:]).strip()):
        above = [cells if "".join(cells[1:]).strip() else _unpack_heading(cells[0], width) for cells in above]
    rows = plain_rows([_split_heading(cells, width, separator) for cells in above])
    # Rules under the headings, and remarks between them and the values, name no columns.
    rows = [row for row in rows if sum(bool(cell.strip("-=_ ")) for cell in row) >= 2]
    names = rows[-1] if rows else []
    if len(rows) >= 2 and any(map(_UNIT_CELL.fullmatch, names)):
        units = names + [""] * len(rows[-2])
        if all(index < len(rows[-2]) for index, unit in enumerate(names) if unit):
            names = [
                f"{name} [{unit.strip('[]()')}]".strip() if unit else name
                for name, unit in zip(rows[-2], units, strict=False)
            ]
    return tuple(names or [""] * width) + ("",) * (width - len(names) if names and not separator else 0)


def _split_heading(cells: list[str], width: int, separator: str | None) -> list[str]:
    cells = [" ".join(cell.split()) if separator is None else cell.strip() for cell in cells]
    cells[0] = cells[0].lstrip("#/ ")
    if separator == SPACES or (separator == "\t" and len(cells) == 1):
        return next((parts for parts in _splits_at_spaces(" ".join(cells)) if len(parts) == width), cells)
    return cells


def _splits_at_spaces(text: str) -> Iterator[list[str]]:
    for pattern in _HEADING_PATTERNS:
        yield [part.strip() for part in re.findall(pattern, text.replace("\xa0", " ").strip()[:2000])]


def _unpack_heading(cell: str, width: int) -> list[str]:
    """All names, or all units, may stand in one cell. A title or a remark has no time or unit, and stays whole."""
    line = " ".join(cell.splitlines())[:20_000]
    splits = [next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for mark in "\t;,|"]
    pairs = [", ".join(pair) for pair in zip(splits[2][::2], splits[2][1::2], strict=False)]  # Time, s, Speed, mph
    for parts in (*splits, pairs * (len(splits[2]) == 2 * width), *_splits_at_spaces(line)):
        if len(parts) == width and any(_TIME_HEADING.search(part) or _UNIT_CELL.fullmatch(part) for part in parts):
            return parts
    return [cell]
