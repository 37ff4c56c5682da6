"""Results as points: one quantity against its rival, and the result against each setting."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from xilrl.protocol.view import PlantView
from xilrl.reports import plots
from xilrl.reports.blocks import Section
from xilrl.reports.curves import level_style
from xilrl.reports.groups import Study, setting_text
from xilrl.reports.subject import RETURN, Subject, column, finished
from xilrl.runs.score import Score

_MOST_KEYS, _LONGEST_TICK = 6, 14
_OUTLINE = {"color": "#ffffff", "width": 1}
_BY_CYCLE = {
    "colorscale": [[0, "#d5e5f7"], [1, plots.AGENT]],
    "colorbar": {"title": {"text": "Cycle"}, "thickness": 12},
}


def trade_off_section(study: Study, view: PlantView) -> Section | None:
    if not (names := view.trade_off) or not any(_points(run, [run.agent], names) for run in study.runs):
        return None
    across, up = map(view.quantity, names)
    references = sorted({point for run in study.runs for point in _points(run, [run.reference], names)})
    traces = [*(_path(study.runs[0], names) if len(study.runs) == 1 else _bests(study, names))]
    text = "Each dot is a validation." if len(study.runs) == 1 else "Each dot is the best agent of one run."
    traces += _references(study, names)
    if study.rigs_differ:
        text += " The rigs differ, so compare each only with the reference on its own rig."
    panel = plots.Panel("", traces, plots.titled(across.title), plots.titled(up.title))
    if len(references) == 1 and not study.rigs_differ and across.better and up.better:
        corner = f"{'Below' if up.sign < 0 else 'Above'} and {'left' if across.sign < 0 else 'right'}"
        text += f" {corner} of the reference, both quantities are better."
        dotted = {"type": "line", "line": {"color": plots.REFERENCE, "width": 1, "dash": "dot"}, "layer": "below"}
        x, y = references[0]
        shapes = [
            dotted | {"x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "y domain"},
            dotted | {"y0": y, "y1": y, "x0": 0, "x1": 1, "xref": "x domain"},
        ]
        panel = panel._replace(layout={"shapes": shapes})
    return Section("Trade-off", text, {"": plots.grid([panel], 1, 380, linked=False)})


def settings_section(study: Study, view: PlantView, headline: Sequence[str]) -> Section | None:
    """Where returns do not compare, a physical quantity stands in. Between rigs, nothing compares."""
    if len(study.groups) < 4 or study.rigs_differ or not (study.ranked or headline):
        return None
    figures = {}
    for name in [RETURN] * study.ranked + [*headline[:3]]:
        title = "Best validation return" if name == RETURN else view.quantity(name).title
        panels = [_against(study, key, name, title) for key in study.keys[:_MOST_KEYS]]
        figures[title] = plots.grid(panels, min(max(len(panels), 2), 3), 220, linked=False)
    return Section("Effect of each setting", "Each dot is one run. The other settings vary from dot to dot.", figures)


def _points(run: Subject, scores: Sequence[Score | None], names: tuple[str, str]) -> list[tuple[float, float]]:
    figures = [run.figures(finished(score)) for score in scores]
    return [(values[names[0]], values[names[1]]) for values in figures if values.keys() >= set(names)]


def _references(study: Study, names: tuple[str, str]) -> Iterator[plots.Trace]:
    for number, group in enumerate(study.groups):
        if points := sorted({point for run in group.runs for point in _points(run, [run.reference], names)}):
            name, colour = level_style(study, number, "Reference")
            yield _in_legend(_marked(name, points, colour, symbol="diamond", size=14), number) | {"legendrank": 100}


def _marked(name: str, points: Sequence[tuple[float, float]], colour: str, **style: Any) -> plots.Trace:
    return plots.dots(name, [x for x, _ in points], [y for _, y in points], colour, line=_OUTLINE, **style)


def _path(run: Subject, names: tuple[str, str]) -> Iterator[plots.Trace]:
    leg = run.legs[-1]
    x, y, cycles = *(run.figure_by_cycle(leg, name) for name in names), column(leg, "cycle")
    if (known := np.isfinite(x + y)).any():
        labels = {"text": [f"cycle {cycle:.0f}" for cycle in cycles[known]]}
        yield plots.dots("Validations", x[known], y[known], plots.packed(cycles[known]), **_BY_CYCLE) | labels
    if start := _points(run, [leg.start], names):
        yield _marked("As transferred", start, plots.PARENT, symbol="square", size=12)
    best = _points(run, [run.agent], names)
    yield _marked(f"Best agent (cycle {run.progress.best_cycle})", best, plots.INK, symbol="star", size=17)


def _bests(study: Study, names: tuple[str, str]) -> Iterator[plots.Trace]:
    for number, group in reversed(list(enumerate(study.groups))):
        runs = [run for run in group.runs if _points(run, [run.agent], names)]
        points = [point for run in runs for point in _points(run, [run.agent], names)]
        trace = _marked(group.label if study.compares else "Agents", points, plots.colour_of(number), size=12)
        yield _in_legend(trace, number) | {"text": [plots.plain(run.name) for run in runs]}


def _against(study: Study, key: str, name: str, title: str) -> plots.Panel:
    values: list[Any] = [group.settings.get(key) for group in study.groups]
    numeric = all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)
    traces = []
    for number, (group, value) in reversed(list(enumerate(zip(study.groups, values, strict=True)))):
        results = [figures[name] for run in group.runs if name in (figures := run.figures(run.agent))]
        trace = plots.dots(group.label, [], results, plots.colour_of(number), size=10, line=_OUTLINE)
        places = [value if numeric else plots.plain(setting_text(value))] * len(results)
        traces.append(_in_legend(trace, number) | {"x": places})
    axis: dict[str, Any] = (
        {"type": "linear"} if numeric else {"type": "category", "categoryorder": "category ascending"}
    )
    if numeric and min(values) > 0 and max(values) >= 10 * min(values):
        axis = {"type": "log", "dtick": "D2", "minorloglabels": "complete", "exponentformat": "none"}
    if not numeric:  # Plotly would turn long labels upright, and leave no room for the plot.
        texts = list(dict.fromkeys(map(setting_text, values)))
        short = [text if len(text) <= _LONGEST_TICK else f"{text[: _LONGEST_TICK - 1]}…" for text in texts]
        axis |= {"tickvals": [*map(plots.plain, texts)], "ticktext": [*map(plots.plain, short)]}
    return plots.Panel(title, traces, axis, remark=f"against {key}")


def _in_legend(trace: plots.Trace, number: int) -> plots.Trace:
    return trace | {"legendrank": number, "showlegend": number < len(plots.PALETTE)}
