"""The best agent's validation drive beside the reference controller's: in time, and on the plant's map."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

import numpy as np

from xilrl.errors import XilrlError
from xilrl.measurements.traces import Signal
from xilrl.protocol.record import Floats
from xilrl.protocol.signals import Action
from xilrl.protocol.signature import Signature
from xilrl.protocol.view import Lane, OperatingMap, PlantView, Quantity
from xilrl.reports import plots
from xilrl.reports.blocks import Figure, Section, counted, number
from xilrl.reports.groups import Study
from xilrl.reports.pairing import PairedDrive
from xilrl.reports.subject import Subject
from xilrl.runs.drives import Driven
from xilrl.runs.score import episode_return
from xilrl.runs.signals import signals_of

_TITLE = "Validation drive"
_MOST_TABS, _MOST_GROUPS, _MOST_LANES = 6, 3, 16
_MOST_SAMPLES = 470_000
"""Of all lines together. They take 2.5 MB of the page."""
_MOST_DOTS, _MOST_TICKS = 4000, 4
_DOTTED = _TARGET, _BASE = "Target", "Before the correction"


class _Pair(NamedTuple):
    """The signals of both controllers on one drive. A plant without a reference has none of those."""

    agent: Mapping[str, Signal]
    reference: Mapping[str, Signal]
    signature: Signature

    @classmethod
    def of(cls, signature: Signature, view: PlantView, agent: Driven, reference: Driven | None) -> Self:
        ours, theirs = (
            signals_of(signature, view.trace_units, one.scenario, one.episode) if one else {}
            for one in (agent, reference)
        )
        return cls(ours, theirs, signature)

    @property
    def sample_time_s(self) -> float:
        return self.signature.sample_time_s

    def action(self, lane: Lane) -> Action | None:
        """The one that this lane draws as it is."""
        return next((a for a in self.signature.actions if a.name == lane.signal and not lane.balance_unit), None)

    @property
    def controllers(self) -> list[tuple[str, Mapping[str, Signal], str]]:
        return [("Reference", self.reference, plots.REFERENCE), ("Agent", self.agent, plots.AGENT)]


def drive_sections(study: Study, view: PlantView) -> list[Section]:
    try:
        pairs = dict(_pairs(study, view))
    except XilrlError as error:
        return [Section(_TITLE, f"It cannot be shown: {error}.")]
    if not pairs:
        absent = "No drive is stored with this run. `xilrl evaluate RUN --traces DIR` drives it again and saves it."
        return [Section(_TITLE, absent)] if any(run.agent for run in study.runs) else []
    drawable = [(name, pair) for name, pair in pairs.items() if any(_lane_signals(lane, pair) for lane in view.lanes)]
    if not (shown := dict(drawable[:_MOST_TABS])):
        return [Section(_TITLE, "It has none of the signals that the plant's view asks for.")]
    lanes = [lane for lane in view.lanes if any(_lane_signals(lane, pair) for pair in shown.values())]
    signature = next(iter(shown.values())).signature
    bases = {action.base for action in signature.actions if action.base}
    samples = _MOST_SAMPLES // (len(shown) * (2 * len(lanes[:_MOST_LANES]) + min(len(bases), _MOST_LANES) + 1))
    notes = []
    if len(pairs) > len(shown) or len(lanes) > _MOST_LANES:
        notes.append("Not every drive or signal fits here.")
    if added := {s.name for s in signature.observations if s.added} - bases - {lane.signal for lane in lanes}:
        notes.append(f"Not drawn: {counted(len(added), 'input')} that xilrl has added for the agent.")
    if any(len(signal.values) > samples for pair in shown.values() for signal in pair.agent.values()):
        notes.append("Long drives are thinned to the lowest and highest value of each stretch.")
    notes.append("`xilrl evaluate RUN --traces DIR` saves every signal as CSV or MDF4.")
    in_time = {name: _in_time(pair, lanes[:_MOST_LANES], samples) for name, pair in shown.items()}
    sections = [Section(_TITLE, _introduction(study), in_time, notes=notes)]
    if (chart := view.operating_map) and all(set(chart.signals) <= pair.agent.keys() for pair in shown.values()):
        text = f"Each dot is a step under load, over the map of {chart.quantities[2].title}. Darker is better."
        sections.append(Section("Operating points", text, {name: _on_map(pair, chart) for name, pair in shown.items()}))
    return sections


def drive_figure(signature: Signature, view: PlantView, agent: Driven, reference: Driven | None) -> Figure | None:
    """Of any one scenario. None where it has none of the signals that the view asks for."""
    pair = _Pair.of(signature, view, agent, reference)
    lanes = [lane for lane in view.lanes if _lane_signals(lane, pair)][:_MOST_LANES]
    return _in_time(pair, lanes, _MOST_SAMPLES // (3 * len(lanes))) if lanes else None


def _pairs(study: Study, view: PlantView) -> Iterator[tuple[str, _Pair]]:
    """The worst episodes come first, so that they are the last to lose their tab."""
    for kind in ("worst", "median"):
        for group in study.groups[:_MOST_GROUPS]:
            run = group.typical
            for episodes in run.episodes:
                if kind == "worst" or len(episodes) > 2:
                    shown = episodes[0 if kind == "worst" else len(episodes) // 2]
                    name = f"{run.name}: " * study.compares + _episode_name(run, shown, kind, len(episodes))
                    name += f", {run.place()}" * study.rigs_differ
                    yield name, _Pair.of(run.signature, view, *shown)


def _episode_name(run: Subject, shown: PairedDrive, kind: str, stored: int) -> str:
    drive, count = shown.agent.scenario.drive, run.config.validation.episodes
    if count == 1:
        return drive.name if drive else "the validation episode"
    which = f"the {kind} of {stored}" if stored > 1 else f"the first of {count}"
    return f"{which} validation episodes{f' on {drive.name}' if drive else ''}"


def _introduction(study: Study) -> str:
    run = study.groups[0].typical
    if study.compares or not run.episodes:
        text = "The best agent of each of the first configurations. Of several seeds, the median one is shown."
    else:
        episodes, place = run.episodes[0], f", {run.place()}" * (run.config.stage == "hil")
        name = _episode_name(run, episodes[0], "worst", len(episodes))
        text = f"The agent of cycle {run.progress.best_cycle} on {name}{place}."
        text += f" It is from {run.name}, the seed with the median result." * (len(study.runs) > 1)
    if run.episodes and len(run.episodes[0]) > 1:
        text += f" {_why_worst(run, run.episodes[0][0])}"
    return f"{text} Drag in any plot to zoom them all."


def _why_worst(run: Subject, worst: PairedDrive) -> str:
    factors = run.signature.reward_factors(run.config.reward)
    ours = number(episode_return(worst.agent.episode, factors))
    if not worst.reference:
        return f"The worst is the one with the lowest return, here {ours}."
    theirs = number(episode_return(worst.reference.episode, factors))
    return f"The worst is where its return stands lowest against the reference's, here {ours} against {theirs}."


def _in_time(pair: _Pair, lanes: list[Lane], samples: int) -> Figure:
    panels = []
    for lane in lanes:
        if lines := _lane_signals(lane, pair):
            action = pair.action(lane)
            discrete = bool(action and action.discrete)
            traces = [_over_time(*line, pair.sample_time_s, samples, held=lane.held or discrete) for line in lines]
            axis: dict[str, object] = {"zeroline": bool(lane.balance_unit), "zerolinecolor": plots.REFERENCE}
            axis |= (
                {"autorangeoptions": {"include": lane.full_scale}, "rangemode": "nonnegative"}
                if lane.full_scale
                else {}
            )
            if action and discrete:
                axis |= {"tick0": action.low, "dtick": -(-(action.high - action.low) // _MOST_TICKS)}
            title = Quantity(label=lane.label, unit=lines[-1][1].unit).title
            remark = _travel(lines, discrete=discrete) if lane.actuator else ""
            panels.append(plots.Panel(title, traces, plots.SECONDS, axis, remark))
    return plots.grid(panels, 1, 110, linked=True)


def _travel(lines: list[tuple[str, Signal, str]], *, discrete: bool) -> str:
    moves = {name.lower(): np.abs(np.diff(signal.values)) for name, signal, _ in lines[::-1] if name not in _DOTTED}
    totals = ", ".join(f"{who} {number((own > 0 if discrete else own).sum(), 3)}" for who, own in moves.items())
    return f"Switches: {totals}" if discrete else f"Total travel: {totals} {lines[-1][1].unit}"


def _lane_signals(lane: Lane, pair: _Pair) -> list[tuple[str, Signal, str]]:
    lines = [(name, own[lane.signal], colour) for name, own, colour in pair.controllers if lane.signal in own]
    if lane.balance_unit:
        if len(lines) < 2:
            return []
        (_, reference, _), (_, agent, _) = lines
        steps = min(len(agent.values), len(reference.values))
        balance = np.cumsum(agent.values[:steps] - reference.values[:steps]) * pair.sample_time_s
        return [("Agent", Signal(lane.balance_unit, balance, agent.first), plots.AGENT)]
    if lines and lane.target and lane.target in pair.agent:
        lines.insert(0, (_TARGET, pair.agent[lane.target], plots.INK))
    if (action := pair.action(lane)) and action.base:
        base = pair.agent[action.base]  # The correction is added to it within the action's range.
        lines.insert(-1, (_BASE, Signal(base.unit, np.clip(base.values[:-1], action.low, action.high)), plots.BASE))
    return lines


def _over_time(
    name: str, signal: Signal, colour: str, sample_time_s: float, samples: int, *, held: bool
) -> plots.Trace:
    values, step_s = signal.values, sample_time_s
    if len(values) > samples:
        stretch = -(-2 * len(values) // samples)
        values, step_s = _extremes(values, stretch), sample_time_s * stretch / 2
    style = {"width": 1.1, "dash": "dot" if name in _DOTTED else "solid", "shape": "hv" if held else "linear"}
    trace = plots.line(name, [], values, colour, **style)
    del trace["x"]
    return trace | {"x0": signal.first * sample_time_s, "dx": step_s, "legendrank": 1 if name == "Agent" else 2}


def _extremes(values: Floats, stretch: int) -> Floats:
    """The lowest and the highest value of each stretch in the order they came, so that no peak is lost."""
    rows = np.pad(values, (0, -len(values) % stretch), "edge").reshape(-1, stretch)
    places = np.sort(np.column_stack([rows.argmin(axis=1), rows.argmax(axis=1)]))
    return np.take_along_axis(rows, places, axis=1).ravel()


def _on_map(pair: _Pair, chart: OperatingMap) -> Figure:
    panels = []
    for name, signals, colour in reversed(pair.controllers):
        if signals:
            x, y = (signals[signal].values for signal in chart.signals)
            loaded = np.flatnonzero(y[: len(x)] > 0)  # An action has one sample fewer than an observation.
            shown = loaded[:: len(loaded) // _MOST_DOTS + 1]
            dots = plots.dots(name, x[shown], y[shown], colour, size=4, opacity=0.65)
            title = f"{name}: {number(len(loaded) * pair.sample_time_s)} s under load"
            x_axis = plots.titled(chart.quantities[0].title) | {"showgrid": False, "range": chart.x[[0, -1]].tolist()}
            y_axis = plots.titled(chart.quantities[1].title) | {"showgrid": False, "range": [0, float(chart.y[-1])]}
            panels.append(plots.Panel(title, [*_map(chart), dots], x_axis, y_axis))
    return plots.grid(panels, 2, 380, linked=True)


def _map(chart: OperatingMap) -> Iterator[plots.Trace]:
    """Plotly spaces a trace's contours evenly, so each level is a trace. Their fills add up towards the best."""
    table = {"x": plots.packed(chart.x), "y": plots.packed(chart.y), "z": chart.z.round(1).tolist()}
    for level in chart.levels:
        yield table | {
            "type": "contour",
            "contours": {"type": "constraint", "operation": ">", "value": level},
            "fillcolor": "rgba(40, 70, 60, 0.035)",
            "line": {"color": "#78838f", "width": 0.7},
            "hoverinfo": "skip",
            "showlegend": False,
        }
    beyond = plots.band("", chart.x, chart.ceiling, np.full_like(chart.x, chart.y[-1]), "#ffffff")
    yield beyond | {"opacity": 1}
    yield _level_labels(chart)
    yield plots.line("Full load", chart.x, chart.ceiling, plots.INK)


def _level_labels(chart: OperatingMap) -> plots.Trace:
    """Near the right edge. Plotly would put them in the middle, under the dots."""
    across = len(chart.x) * 5 // 6
    falling = chart.z[: chart.z[:, across].argmin() + 1, across]
    levels = [level for level in chart.levels if falling[-1] < level < falling[0]]
    heights = np.interp(levels, falling[::-1], chart.y[: len(falling)][::-1])
    labels = plots.dots("", [chart.x[across]] * len(levels), heights, plots.INK)
    style = {"mode": "text", "textposition": "top center", "hoverinfo": "skip", "showlegend": False}
    return labels | style | {"text": [number(level) for level in levels]}
