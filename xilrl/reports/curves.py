"""One quantity over a run's life: continued from its ancestors, and as median and range over seeds."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from xilrl.protocol.record import Floats
from xilrl.protocol.timing import RigTime
from xilrl.reports import plots
from xilrl.reports.groups import Group, Study
from xilrl.reports.subject import Subject, column
from xilrl.runs.lineage import Leg

MOST_BANDS = 3
_MOST_POINTS = 2000
"""Of all curves in one panel together, unless that leaves a curve fewer than `_FEWEST_POINTS`."""
_FEWEST_POINTS = 60
_LARGEST = float(np.finfo(np.float32).max)  # That a plot can hold.


class Measure(NamedTuple):
    """How to read a quantity from one leg of a run."""

    title: str
    by_cycle: Callable[[Subject, Leg], Floats]
    at_start: Callable[[Subject, Leg], float | None] = lambda run, leg: None
    reference: Callable[[Subject, Leg], float | None] = lambda run, leg: None
    level_name: str = "Reference"
    """What the dashed line at `reference` is."""


class Curve(NamedTuple):
    x: Floats
    median: Floats
    low: Floats
    high: Floats


Clock = Callable[[Leg], Floats]
"""Where a leg stands after each of its cycles."""


def logged(name: str, title: str, scale: float = 1.0) -> Measure:
    return Measure(title, lambda run, leg: column(leg, name) * scale)


def cycles(leg: Leg) -> Floats:
    return column(leg, "cycle")


def plant_hours(leg: Leg) -> Floats:
    return column(leg, "plant_s") / 3600


def elapsed_hours(leg: Leg) -> Floats:
    """What a stage really costs: a rig's time on its own clock, and a simulation's on the master's."""
    if leg.progress.rig_time is None:
        return column(leg, "wall_s") / 3600
    total_s: Floats = np.nansum([column(leg, f"rig_{purpose}") for purpose in RigTime.model_fields], axis=0)
    return total_s / 3600


def panel(study: Study, measure: Measure, clock: Clock, *, ancestors: bool = True) -> plots.Panel | None:
    """None where no run has logged the quantity."""
    points = max(_MOST_POINTS // len(study.groups), _FEWEST_POINTS)
    traces: list[plots.Trace] = []
    stretches = [
        (number, stretch)
        for number, group in reversed(list(enumerate(study.groups)))  # The best is drawn last, on top.
        for stretch in _stretches(group, _shared_legs(group) if ancestors else 1, measure, clock, points)
    ]
    first = min((number for number, stretch in stretches if stretch.reference is not None), default=0)
    if not ancestors:  # Beside a long run, a short one's reference would be a dot.
        span = (0.0, max(stretch.span[1] for _, stretch in stretches))
        stretches = [(number, stretch._replace(span=span)) for number, stretch in stretches]
    drawn, levels = [], []
    for number, stretch in stretches:
        if len(stretch.curve.x):
            drawn.append(stretch.curve)
            traces += _traces(study, number, stretch)
        if stretch.reference is not None and (number == first or len(study.groups) <= MOST_BANDS):
            levels.append(stretch.reference)
            traces.append(_level(study, number, stretch, measure.level_name))
    if not drawn:
        return None
    return plots.Panel(measure.title, traces, y=_settled_range(drawn, levels))


def _shared_legs(group: Group) -> int:
    """How far back the seeds' ancestors can be pooled, which ends where they drove on different rigs."""
    places = zip(*([run.place(leg) for leg in reversed(run.legs)] for run in group.runs), strict=False)
    return len(list(takewhile(lambda seeds: len(set(seeds)) == 1, places)))


class _Stretch(NamedTuple):
    """One leg of all seeds of a group."""

    place: str
    is_own: bool
    curve: Curve
    span: tuple[float, float]
    reference: float | None


def _stretches(group: Group, legs: int, measure: Measure, clock: Clock, points: int) -> Iterator[_Stretch]:
    start = 0.0
    for back in range(legs, 0, -1):
        seeds = [(run, run.legs[-back]) for run in group.runs]
        curve = _thinned(_over_seeds(seeds, measure, clock), points)
        end = start + max(clock(leg).max(initial=0) for _, leg in seeds)
        levels = [level for seed in seeds if (level := measure.reference(*seed)) is not None and abs(level) <= _LARGEST]
        reference = float(np.median(levels)) if levels and end > start else None
        place = group.runs[0].place(seeds[0][1])
        yield _Stretch(place, back == 1, curve._replace(x=curve.x + start), (start, end), reference)
        start = end


def _over_seeds(seeds: Sequence[tuple[Subject, Leg]], measure: Measure, clock: Clock) -> Curve:
    """Seeds are aligned by cycle, and each cycle shows those that have a value there."""
    length = 1 + max(int(cycles(leg).max(initial=0)) for _, leg in seeds)
    x, y = np.full((2, len(seeds), length), np.nan)
    for index, (run, leg) in enumerate(seeds):
        x[index, 0], y[index, 0] = 0, measure.at_start(run, leg)
        rows = cycles(leg).astype(int)
        x[index, rows], y[index, rows] = clock(leg), measure.by_cycle(run, leg)
    y[np.abs(y) > _LARGEST] = np.nan
    known = np.isfinite(y).any(axis=0)
    x, y = x[:, known], y[:, known]
    return Curve(np.maximum.accumulate(_median(x)), _median(y), np.fmin.reduce(y), np.fmax.reduce(y))


def _median(table: Floats) -> Floats:
    """Of each column, without its NaNs. `np.nanmedian` takes several times as long."""
    ordered, counts, columns = np.sort(table, axis=0), np.isfinite(table).sum(axis=0), np.arange(table.shape[1])
    middle: Floats = (ordered[(counts - 1) // 2, columns] + ordered[counts // 2, columns]) / 2
    return middle


def _thinned(curve: Curve, points: int) -> Curve:
    """Means of neighbouring cycles."""
    if len(curve.x) <= points:
        return curve
    edges = np.linspace(0, len(curve.x), points + 1).astype(int)
    return Curve(*(np.add.reduceat(values, edges[:-1]) / np.diff(edges) for values in curve))


def _traces(study: Study, number: int, stretch: _Stretch) -> list[plots.Trace]:
    group, curve, where = study.groups[number], stretch.curve, stretch.place
    name, colour, dash = group.label, plots.colour_of(number), "solid" if stretch.is_own else "dot"
    if not study.compares:
        name = f"Agent, {where}" if stretch.is_own else f"Before the transfer, {where}"
        colour, dash = plots.AGENT if stretch.is_own else plots.PARENT, "solid"
    trace = plots.line(name, curve.x, curve.median, colour, dash=dash) | {"legendrank": number}
    trace["showlegend"] = dash == "solid"
    if colour == plots.CROWD:
        return [trace | {"showlegend": False, "legendgroup": "crowd"}]
    if len(curve.x) <= 40:
        trace |= {"mode": "lines+markers", "marker": {"size": 4}}
    banded = len(group.runs) > 1 and number < MOST_BANDS
    return [plots.band(name, curve.x, curve.low, curve.high, colour), trace] if banded else [trace]


def level_style(study: Study, number: int, name: str) -> tuple[str, str]:
    """The name and the colour of a group's reference or limit. One of another task must not pass for the agent's."""
    if study.ranked:
        return name, plots.REFERENCE
    return f"{name} of {study.groups[number].label}", plots.colour_of(number)


def _level(study: Study, number: int, stretch: _Stretch, name: str) -> plots.Trace:
    run = study.groups[number].runs[0]
    name, colour = level_style(study, number, name)
    if any(run.place(leg) != run.place() for leg in run.legs):
        name += f", {stretch.place}"
        colour = colour if stretch.place == run.place() else plots.PARENT
    x = np.union1d(stretch.span, stretch.curve.x)  # Hover finds only points.
    return plots.line(name, x, np.full(len(x), stretch.reference), colour, dash="5px,3px") | {"legendrank": 100}


def _settled_range(curves: Sequence[Curve], levels: Sequence[float]) -> dict[str, list[float]]:
    """An untrained agent can be so much worse that all else would be a flat line."""
    everything = np.concatenate([levels, *(part for curve in curves for part in (curve.low, curve.high))])
    later = [part[len(part) // 10 :] for curve in curves for part in (curve.low, curve.high)]
    late = np.concatenate([levels, *later])
    low, high, room = late.min(), late.max(), np.ptp(late)
    if np.ptp(everything) <= 3 * room or room == 0:
        return {}
    low, high = max(everything.min(), low - room), min(everything.max(), high + room)
    return {"range": [float(low - room / 10), float(high + room / 10)]}
