"""Plotly figures, written as its JSON. Its Python classes would take seconds to check a long run's."""

import base64
import html
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from xilrl.reports.blocks import Figure

Trace = dict[str, Any]

AGENT, REFERENCE, PARENT, INK = "#0b63c5", "#e07b16", "#7fa6a0", "#1c2430"
BASE = "#009e73"
"""For the reference's output that a correction is added to."""
PALETTE = (AGENT, "#009e73", "#b5367f", "#7a5cd0", "#56b4e9", "#8a6d1d")
CROWD = "#c3c9d2"
"""For the groups that the palette has no colour for."""

_GAP_PX = 62
_AXIS = {
    "gridcolor": "#e9ecf1",
    "linecolor": "#aab2bf",
    "zeroline": False,
    "automargin": True,
    "ticks": "outside",
    "exponentformat": "power",  # Not 5µ or 2k, which read as part of the unit.
    "minexponent": 5,
}


class Panel(NamedTuple):
    title: str
    traces: Sequence[Trace]
    x: Mapping[str, Any] = {}
    y: Mapping[str, Any] = {}
    """Settings of the two axes."""
    remark: str = ""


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


def grid(panels: Sequence[Panel], columns: int, panel_px: int, *, linked: bool, hover: str = "closest") -> Figure:
    """Panels that are `linked` zoom together along x. Traces of one name share one entry in the legend."""
    rows, data, in_legend = math.ceil(len(panels) / columns), [], set[str]()
    plot_px = rows * panel_px + (rows - 1) * _GAP_PX
    layout: dict[str, Any] = {"annotations": []}
    for index, panel in enumerate(panels):
        suffix = str(index + 1) if index else ""
        x, y = f"x{suffix}", f"y{suffix}"
        layout[f"xaxis{suffix}"] = {**_AXIS, **({"matches": "x"} if linked and index else {}), **panel.x}
        layout[f"yaxis{suffix}"] = {**_AXIS, "hoverformat": ".5~g", **panel.y}
        place = {"xref": f"{x} domain", "yref": f"{y} domain", "x": 0, "y": 1, "xanchor": "left", "yanchor": "bottom"}
        heading = f"<b>{plain(panel.title)}</b>   {plain(panel.remark)}".rstrip()
        layout["annotations"].append({"text": heading, "showarrow": False, **place})
        for trace in panel.traces:
            entry = trace.get("legendgroup", "")
            listed = trace.get("showlegend", True) and entry not in in_legend
            in_legend |= {entry} if listed else set()
            data.append(trace | {"xaxis": x, "yaxis": y, "showlegend": listed})
    legend_px = 22 * math.ceil(len(in_legend) / (3 if max(map(len, in_legend), default=0) > 24 else 6))
    return {
        "data": data,
        "layout": layout
        | {
            "grid": {
                "rows": rows,
                "columns": columns,
                "pattern": "independent",
                "xgap": 0.16,
                "ygap": _GAP_PX / (panel_px + _GAP_PX),
            },
            "height": plot_px + legend_px + 104,
            "margin": {"l": 56, "r": 16, "t": legend_px + 54, "b": 50},
            "legend": {"orientation": "h", "x": 0, "y": 1 + 26 / plot_px, "yanchor": "bottom", "traceorder": "normal"},
            "showlegend": True,
            "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
            "hovermode": hover,
            "hoverlabel": {"namelength": -1},
        },
    }


def _scatter(name: str, x: ArrayLike, y: ArrayLike) -> Trace:
    return {"type": "scatter", "name": plain(name), "legendgroup": plain(name), "x": packed(x), "y": packed(y)}
