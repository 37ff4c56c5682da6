"""Plotly figures, written as its JSON. Its Python classes would take seconds to check a long run's."""

import base64
import html
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xilrl.reports.blocks import Figure, LegendEntry, Plot

Trace = dict[str, Any]

AGENT, REFERENCE, PARENT, INK = "#0b63c5", "#e07b16", "#7fa6a0", "#1c2430"
BASE = "#009e73"
"""For the reference's output that a correction is added to."""
PALETTE = (AGENT, "#009e73", "#b5367f", "#7a5cd0", "#56b4e9", "#8a6d1d")
CROWD = "#c3c9d2"
"""For the groups that the palette has no colour for."""

SECONDS = {"ticksuffix": " s"}
"""A time axis that needs no title."""

_MOST_IN_HOVER = 6
"""A label with more lines would be higher than its plot."""
_MARGIN = {"l": 60, "r": 24, "t": 6, "b": 26}
_AXIS_TITLE_PX = 20
_AXIS = {
    "gridcolor": "#e9ecf1",
    "linecolor": "#aab2bf",
    "zeroline": False,
    "automargin": True,
    "ticks": "outside",
    "exponentformat": "power",  # Not 5µ or 2k, which read as part of the unit.
    "minexponent": 5,
    "hoverformat": ".5~g",
}


class Panel(NamedTuple):
    title: str
    traces: Sequence[Trace]
    x: Mapping[str, Any] = {}
    y: Mapping[str, Any] = {}
    """Settings of the two axes."""
    remark: str = ""
    layout: Mapping[str, Any] = {}


def colour_of(group: int) -> str:
    return PALETTE[group] if group < len(PALETTE) else CROWD


def plain(text: str) -> str:
    """Plotly reads its texts as a subset of HTML, links included."""
    return html.escape(text, quote=False)


def titled(text: str) -> dict[str, Any]:
    return {"title": {"text": plain(text), "standoff": 6, "font": {"size": 12}}}


def packed(values: ArrayLike) -> dict[str, str]:
    """Five bytes a number, where JSON takes twenty."""
    with np.errstate(over="ignore"):
        return {"dtype": "f4", "bdata": base64.b64encode(np.asarray(values, "<f4").tobytes()).decode()}


def line(name: str, x: ArrayLike, y: ArrayLike, colour: str, **style: Any) -> Trace:
    return _scatter(name, x, y) | {"mode": "lines", "line": {"color": colour, "width": 1.6} | style}


def dots(name: str, x: ArrayLike, y: ArrayLike, colour: Any, **style: Any) -> Trace:
    return _scatter(name, x, y) | {"mode": "markers", "marker": {"color": colour, "size": 8} | style}


def band(name: str, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str) -> Trace:
    outline = line(name, np.r_[x, np.flip(x)], np.r_[low, np.flip(high)], colour, width=0)
    return outline | {"fill": "toself", "fillcolor": colour, "opacity": 0.2, "hoverinfo": "skip", "showlegend": False}


def grid(panels: Sequence[Panel], columns: int, panel_px: int, *, linked: bool) -> Figure:
    """Panels that are `linked` share their x axis. Traces of one name share one entry in the legend."""
    traces = [trace for panel in panels for trace in panel.traces]
    shared = {"autorangeoptions": {"include": _extent(traces)}} if linked else {}
    plots = [_plot(panel._replace(x={**shared, **panel.x}), panel_px, linked=linked) for panel in panels]
    listed = [trace for trace in traces if trace.get("showlegend", True)]
    legend = {trace["legendgroup"]: _entry(trace) for trace in sorted(listed, key=lambda t: t.get("legendrank", 1000))}
    return Figure(plots, list(legend.values()), columns, linked)


def _plot(panel: Panel, panel_px: int, *, linked: bool) -> Plot:
    across, up = (axis.get("title", {}).get("text", "") for axis in (panel.x, panel.y))
    hovered = [trace for trace in panel.traces if trace.get("hoverinfo") != "skip"]
    unified = linked and len(hovered) <= _MOST_IN_HOVER and all("lines" in trace["mode"] for trace in hovered)
    x, y = _reading("x", across), _reading("y", up or plain(panel.title))
    data = [
        {"hovertemplate": y if unified else "%{text}<br>" * ("text" in trace) + f"{x}<br>{y}"} | trace
        if trace.get("hoverinfo") != "skip"
        else trace
        for trace in panel.traces
    ]
    moment = f"{across} %{{x:.6~g}}{panel.x.get('ticksuffix', '')}".strip()
    margin = _MARGIN | {"b": _MARGIN["b"] + _AXIS_TITLE_PX * bool(across)}
    layout = {
        "xaxis": {**_AXIS, "unifiedhovertitle": {"text": moment}, "spikethickness": 1, **panel.x},
        "yaxis": {**_AXIS, **panel.y},
        "height": panel_px + margin["t"] + margin["b"],
        "margin": margin,
        "showlegend": False,
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "hovermode": "x unified" if unified else "closest",
        "hoverlabel": {"namelength": -1},
    }
    return Plot(panel.title, panel.remark, {"data": data, "layout": {**layout, **panel.layout}})


def _reading(axis: str, title: str) -> str:
    """A value under the pointer, with the unit that ends the axis's title. Plotly would fill in a user's `%{`."""
    unit = re.search(r" \[(.*)\]$", title)
    return f"%{{{axis}}}" + (f" {unit[1].replace('%{', '%&#123;')}" if unit else "")


def _extent(traces: Sequence[Trace]) -> list[float]:
    """Along x."""
    ends = [
        _unpacked(trace["x"]) if "x" in trace else [trace["x0"] + trace["dx"] * (len(_unpacked(trace["y"])) - 1), 0]
        for trace in traces
    ]
    x = np.concatenate([[], *ends])
    return [float(x.min()), float(x.max())] if len(x) else []


def _unpacked(values: Mapping[str, str]) -> NDArray[np.float32]:
    return np.frombuffer(base64.b64decode(values["bdata"]), "<f4")


def _entry(trace: Trace) -> LegendEntry:
    if "line" in trace:
        style = trace["line"]
        symbol = {"solid": "solid", "dot": "dotted"}.get(style.get("dash", "solid"), "dashed")
    else:
        style = trace["marker"]
        symbol = style.get("symbol", "square" if trace["type"] == "bar" else "circle")
    colour = style["colorscale"][-1][1] if "colorscale" in style else style["color"]
    return LegendEntry(html.unescape(trace["name"]), trace["legendgroup"], colour, symbol)


def _scatter(name: str, x: ArrayLike, y: ArrayLike) -> Trace:
    return {"type": "scatter", "name": plain(name), "legendgroup": plain(name), "x": packed(x), "y": packed(y)}
