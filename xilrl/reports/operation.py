"""What training did to the plant: when something had to step in, and where the time went."""

from collections.abc import Callable

import numpy as np

from xilrl.protocol.timing import RigTime
from xilrl.reports import curves, plots
from xilrl.reports.blocks import Cell, Section, Table, number, spread
from xilrl.reports.groups import Group, Study
from xilrl.reports.incidents import incidents_table
from xilrl.reports.subject import Subject, column, rig_places

_PURPOSES = {"transfer_s": "Loading weights", "reset_s": "Resets"}
_SHADES = (plots.AGENT, "#56b4e9", "#8a6d1d", "#b5367f", "#9aa3b0")
_FAULTS = {
    "failures": "Failed training episodes",
    "interruptions": "Interrupted training episodes",
    "validation_failed": "Failed validations",
    "outliers": "Outliers in training",
}


def safety_section(study: Study) -> Section | None:
    incidents = incidents_table(study)
    if not (incidents.rows or any(run.legs[-1].columns for run in study.runs)):
        return None
    counts = {"episodes": "Training episodes"} | _FAULTS
    facts = {title: _total(name) for name, title in counts.items()}
    if any(run.config.falls_back for run in study.runs):
        facts["Fall-backs to the best agent"] = lambda run: run.progress.fall_backs
    facts["Steps limited in training [%]"] = _limited_in_training
    facts["Steps limited in the last cycle [%]"] = _limited_in_last_cycle
    measures = [curves.logged("corrected_share", "Training steps in which a limit acted [%]", 100)]
    measures += [_running_total(name, title) for name, title in _FAULTS.items() if any(map(_total(name), study.runs))]
    panels = [panel for measure in measures if (panel := curves.panel(study, measure, curves.cycles, ancestors=False))]
    panels = [panel._replace(x=plots.titled("Training cycles"), y={"rangemode": "tozero"}) for panel in panels]
    text = (
        "A limit corrects an action before it reaches the plant. A failure, such as a stall or a safety trip, "
        "ends the episode. An interruption is a fault of link or timing, and not the agent's."
    )
    figures = {"": plots.grid(panels, min(len(panels), 2), 180, linked=True)} if panels else {}
    return Section("Safety interventions", text, figures, [_table(study, facts), incidents])


def time_section(study: Study) -> Section:
    facts: dict[str, Callable[[Subject], float | None]] = {
        "Cycles": lambda run: run.progress.cycle,
        "Training steps": lambda run: run.progress.steps,
        "Plant time [h]": lambda run: run.progress.plant_s / 3600,
        "Master's time [min]": lambda run: run.progress.wall_s / 60,
    }
    on_rigs = [group for group in study.groups if any(run.rig_time.total_s for run in group.runs)]
    if not on_rigs:
        return Section("Time spent", "No rig time was used.", tables=[_table(study, facts)])
    facts["Rig time [h]"] = lambda run: run.rig_time.total_s / 3600
    facts["Until the best agent [h]"] = lambda run: run.rig_hours_to_best
    facts["Missed deadlines"] = lambda run: run.progress.overruns
    bars = [_bar(purpose, index, on_rigs, study.compares) for index, purpose in enumerate(RigTime.model_fields)]
    layout = {"barmode": "stack", "uniformtext": {"mode": "hide", "minsize": 11}}
    axes = plots.titled("Hours"), {"autorange": "reversed", "ticks": "", "type": "category", "fixedrange": True}
    panel = plots.Panel("Rig time by purpose", bars, *axes, layout=layout)
    figure = plots.grid([panel], 1, 30 + 30 * len(on_rigs), linked=False)
    text = (
        f"It was spent {rig_places(study.runs)}. "
        "Rig time includes that of earlier stages. The other figures are this stage's own."
    )
    return Section("Where the rig time went", text, {"": figure}, [_table(study, facts)])


def _bar(purpose: str, index: int, groups: list[Group], compared: bool) -> plots.Trace:
    """Means over the seeds, which add up to the whole where medians would not."""
    hours = [np.mean([getattr(run.rig_time, purpose) for run in group.runs]) / 3600 for group in groups]
    totals = [np.mean([run.rig_time.total_s for run in group.runs]) / 3600 for group in groups]
    name = _PURPOSES.get(purpose, purpose.removesuffix("_s").capitalize())
    return {
        "type": "bar",
        "orientation": "h",
        "name": name if compared else f"{name}, {hours[0]:.2f} h",
        "legendgroup": name,
        "x": plots.packed(hours),
        "y": [plots.plain(group.label) if compared else " " for group in groups],
        "text": [f"{number(100 * part / total, 2)} %" for part, total in zip(hours, totals, strict=True)],
        "hovertemplate": "%{x} h",
        "textposition": "inside",
        "insidetextanchor": "middle",
        "marker": {"color": _SHADES[index % len(_SHADES)]},
    }


def _table(study: Study, facts: dict[str, Callable[[Subject], float | None]]) -> Table:
    """A row for each group, without the facts that no run has."""
    columns = {
        title: [spread([value for run in group.runs if (value := fact(run)) is not None], 3) for group in study.groups]
        for title, fact in facts.items()
    }
    columns = {title: cells for title, cells in columns.items() if any(cell.text for cell in cells)}
    if study.compares:
        columns = {"Run": [Cell(group.label) for group in study.groups]} | columns
    return Table(list(columns), list(zip(*columns.values(), strict=True)))


def _total(name: str) -> Callable[[Subject], float | None]:
    return lambda run: float(np.nansum(column(run.legs[-1], name))) if name in run.legs[-1].columns else None


def _running_total(name: str, title: str) -> curves.Measure:
    return curves.Measure(f"{title}, so far", lambda run, leg: np.nancumsum(column(leg, name)))


def _limited_in_training(run: Subject) -> float | None:
    shares, steps = column(run.legs[-1], "corrected_share"), np.diff(column(run.legs[-1], "steps"), prepend=0)
    known = np.isfinite(shares) & (steps > 0)
    return float(np.average(shares[known], weights=steps[known])) * 100 if known.any() else None


def _limited_in_last_cycle(run: Subject) -> float | None:
    share = (run.legs[-1].columns.get("corrected_share") or [None])[-1]
    return None if share is None else share * 100
