"""What a page is made of. All text in here is plain, and the template escapes it."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any, Literal, NamedTuple

Tone = Literal["", "good", "bad"]


class Plot(NamedTuple):
    title: str
    remark: str
    plotly: dict[str, Any]
    """Its `data` and `layout`."""


class LegendEntry(NamedTuple):
    name: str
    group: str
    """The `legendgroup` of the traces that a click hides."""
    colour: str
    symbol: str
    """Solid, dashed or dotted for a line, or else the name of a marker."""


class Figure(NamedTuple):
    """The browser lays the plots out, so that they wrap on a narrow screen and a page never ends within one."""

    plots: Sequence[Plot]
    legend: Sequence[LegendEntry]
    columns: int
    """Where there is room for them."""
    linked: bool
    """Whether the plots share their x axis, in zoom and hover."""


class Cell(NamedTuple):
    text: str
    note: str = ""
    """A smaller second line."""
    tone: Tone = ""
    value: float | None = None
    """What it is sorted by. A cell that has one is set as a number."""
    bar: float | None = None
    """From -1 to 1, drawn from the middle of the cell."""


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""


class Section(NamedTuple):
    title: str
    text: str = ""
    figures: Mapping[str, Figure] = {}
    """Several become tabs with these names."""
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()


class Card(NamedTuple):
    title: str
    figure: str
    detail: str
    note: str = ""
    tone: Tone = ""


class Summary(NamedTuple):
    verdict: str
    tone: Tone
    basis: str
    cards: Sequence[Card]
    tables: Sequence[Table]
    caveats: Sequence[str]


def number(value: float, digits: int = 4) -> str:
    """Digits before the point are never rounded away."""
    value = round(value, 14)  # What is left of a zero after rounding errors.
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:,.0f}" if abs(value) < 1e9 else f"{value:.{digits}g}"
    return str(round(value)) if value == round(value) else f"{value:#.{digits}g}".removesuffix(".")


def percent(change: float) -> str:
    return f"{change * 100:{'+z,.1f' if abs(change) < 1e6 else '+.1e'}}\N{NO-BREAK SPACE}%"


def share(fraction: float) -> str:
    return f"{fraction * 100:,.{0 if fraction == 0 or fraction >= 0.01 else 2}f}\N{NO-BREAK SPACE}%"


def numeric(value: float | None, digits: int = 4) -> Cell:
    return Cell("") if value is None else Cell(number(value, digits), value=value)


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def spread(values: Sequence[float], digits: int = 4) -> Cell:
    """The median, over the range where seeds differ."""
    if not values:
        return Cell("")
    low, high = number(min(values), digits), number(max(values), digits)
    return Cell(number(median(values), digits), f"{low} to {high}" if low != high else "", value=median(values))
