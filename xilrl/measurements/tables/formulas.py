"""Keeping a spreadsheet from running a name as a formula."""

import re

_FORMULA = r"(?=['\s\"]*[=+\-@])"
_CELL_START = r"(^|[;\t\r\n])"  # In some countries, a semicolon starts a cell.


def spreadsheet_text(name: str) -> str:
    return re.sub(f"{_CELL_START}{_FORMULA}", r"\1'", name)


def from_spreadsheet_text(cell: str) -> str:
    return re.sub(f"{_CELL_START}'{_FORMULA}", r"\1", cell)
