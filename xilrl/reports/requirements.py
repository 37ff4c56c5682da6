"""A run's requirements: whether they are met, and how training got there."""

from collections.abc import Sequence

from xilrl.config.requirements import Requirement
from xilrl.learning.compliance import Compliance
from xilrl.reports import curves, plots
from xilrl.reports.blocks import Cell, Section, Table, spread
from xilrl.reports.groups import Group, Study
from xilrl.reports.subject import Subject, column
from xilrl.runs.metrics import REACHED
from xilrl.runs.score import Score

_MOST_PLOTTED = 12


def missed(run: Subject) -> list[Requirement]:
    """In the validation or on the new scenarios. One that the best agent was never held against is not met."""
    best, new = (_compliance(score) for score in (run.progress.best, run.progress.headline.agent))
    return [one for one in run.config.requirements if not all(one in part and part[one].met for part in (best, new))]


def result_text(met: int, seeds: int) -> str:
    return f"met in {met} of {seeds} seeds" if seeds > 1 else "met" if met else "missed"


def requirements_table(group: Group) -> Table:
    runs, rows = group.runs, []
    parts = {"Validation": [_compliance(run.progress.best) for run in runs]}
    if unseen := [_compliance(run.progress.unseen.agent) for run in runs if run.progress.unseen]:
        parts["New scenarios"] = unseen
    for one in runs[0].config.requirements if any(run.agent for run in runs) else ():
        met = sum(one not in missed(run) for run in runs)
        reached = [_reached(one, seeds) for seeds in parts.values()]
        rows.append(
            [Cell(str(one)), *reached, Cell(result_text(met, len(runs)), tone="good" if met == len(runs) else "bad")]
        )
    return Table(["Requirement", *parts, ""], rows)


def requirements_section(study: Study) -> Section | None:
    requirements = list(dict.fromkeys(one for run in study.runs for one in run.config.requirements))[:_MOST_PLOTTED]
    terms = dict.fromkeys(one.figure for one in requirements)
    measures = [*map(_figure, requirements), *(curves.logged(f"weight_{t}", f"Weight of {t}") for t in terms)]
    if not (panels := [*filter(None, (curves.panel(study, one, curves.cycles, ancestors=False) for one in measures))]):
        return None
    columns = 2 if len(panels) in (1, 2, 4) else 3
    panels = [panel._replace(x=plots.titled("Training cycles")) for panel in panels]
    text = (
        "Each figure as its requirement states it, in that part of each validation which left the least room, "
        "and the weights that training gave the required reward terms."
    )
    return Section("Requirements", text, {"": plots.grid(panels, columns, 170, linked=True)})


def _figure(one: Requirement) -> curves.Measure:
    limit = one.factor if one.bound == "reference" else one.bound
    return curves.Measure(
        str(one),
        lambda run, leg: column(leg, f"{REACHED}{one}"),
        reference=lambda run, leg: limit if one in run.config.requirements else None,
        level_name="Limit",
    )


def _compliance(score: Score | None) -> dict[Requirement, Compliance]:
    return {one.requirement: one for one in score.tightest} if score else {}


def _reached(one: Requirement, seeds: Sequence[dict[Requirement, Compliance]]) -> Cell:
    cell = spread([value for seed in seeds if one in seed and (value := seed[one].reached) is not None])
    return cell._replace(text=f"{cell.text} * reference") if cell.text and one.bound == "reference" else cell
