"""The rows that measurement tools write above their values, as a row of names and a row of units."""

import re

FIRST_VALUES = "trace_values"
"""ControlDesk's label. Rows above it may be full of numbers too."""
_DATA_TYPE = re.compile(r"[fsu][1248]|double|single|float\d*|u?int\d+|bool(ean)?|string|")
_PROPERTY = re.compile(r"(Unit|Type|Interp|Enum|BlockPath|PortIndex): ?(.*)|")


def plain_rows(rows: list[list[str]]) -> list[list[str]]:
    """The rows of any other file stay as they are."""
    by_label = {row[0]: row for row in rows}
    if names := by_label.get("trace_names"):  # ControlDesk labels each row, and leaves the time without a name.
        paths = dict(enumerate(by_label.get("path", ())))  # Every block of a model has an Out1.
        names = [f"{paths.get(n)}/{x}" if x and paths.get(n) and names.count(x) > 1 else x for n, x in enumerate(names)]
        return [["", *(name or "time" for name in names[1:])], ["", *by_label.get("unit", [])[1:]]]
    # INCA puts a row of data types between names and units.
    rows = [row for row in rows if not all(map(_DATA_TYPE.fullmatch, row))]
    others = [row for row in rows if not all(map(_PROPERTY.fullmatch, row))]
    if others and others[-1] is not rows[-1]:  # Simulink's Data Inspector, whose format has times in seconds.
        units = ["s" * (name.lower() == "time") for name in others[-1]]
        for row in rows[rows.index(others[-1]) + 1 :]:
            for index, cell in enumerate(row[: len(units)]):
                if cell.startswith("Unit:"):
                    units[index] = cell.removeprefix("Unit:").strip()
        return [others[-1], units]
    return rows
