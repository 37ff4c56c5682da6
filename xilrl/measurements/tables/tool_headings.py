"""The rows that measurement tools write above their values, as a row of names and a row of units."""

import re

FIRST_VALUES = "trace_values"
"""ControlDesk's label. Rows above it may be full of numbers too."""
_DATA_TYPE = re.compile(r"[fsu][1248]|double|single|float\d*|u?int\d+|bool(ean)?|string|")
_PROPERTY = re.compile(r"(Unit|Type|Interp|Enum|BlockPath|PortIndex): ?(.*)")


def plain_rows(rows: list[list[str]]) -> list[list[str]]:
    """The rows of any other file stay as they are. A user may have added a column to a tool's."""
    by_label = {row[0].lower(): row for row in rows}
    if "trace_names" in by_label:
        return _controldesk(by_label)
    # INCA puts a row of data types between names and units, and its time is an f8.
    rows = [row for row in rows if not all(map(_DATA_TYPE.fullmatch, row[:2] if row[0] == "f8" else row))]
    others = [row for row in rows if not any(map(_PROPERTY.fullmatch, row[1:]))]
    if others and others[-1] is not rows[-1]:  # Simulink's Data Inspector, whose format has times in seconds.
        units = ["s" * (name.lower() == "time") for name in others[-1]]
        for row in rows[rows.index(others[-1]) + 1 :]:
            for index, cell in enumerate(row[: len(units)]):
                if cell.startswith("Unit:"):
                    units[index] = cell.removeprefix("Unit:").strip()
        return [others[-1], units]
    return rows


def _controldesk(by_label: dict[str, list[str]]) -> list[list[str]]:
    """It labels each row, and leaves the time without a name. Every block of a model has an Out1."""
    names, paths = by_label["trace_names"][1:], dict(enumerate(by_label.get("path", [])[1:]))
    headings = []
    for column, name in enumerate(names):
        if not name:
            headings.append("time" * any(names[column:]))
        else:
            headings.append(f"{paths[column]}/{name}" if paths.get(column) and names.count(name) > 1 else name)
    return [["", *headings], ["", *by_label.get("unit", [])[1:]]]
