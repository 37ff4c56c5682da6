"""The requirements and the return over the new scenarios, and the worst one that the search found."""

import math

from xilrl.protocol.signature import Signature
from xilrl.protocol.view import PlantView
from xilrl.reports import plots
from xilrl.reports.blocks import Cell, Section, Table, counted, number, numeric, percent, share
from xilrl.reports.drive import drive_figure
from xilrl.reports.groups import flattened, setting_text
from xilrl.runs.drives import Driven
from xilrl.runs.score import relative_change
from xilrl.verification.confidence import CONFIDENCE
from xilrl.verification.estimates import Estimate
from xilrl.verification.procedure import Exhibits
from xilrl.verification.result import Verification

_MOST_PLOTS, _MOST_FAILURES, _MOST_ROWS = 12, 10, 20


def scenarios_section(result: Verification) -> Section:
    estimates = [*result.requirements, result.mean_return]
    text = (
        "A requirement limits the mean over the scenarios, and a reward term counts with its mean over a step. "
        f"With {share(CONFIDENCE)} confidence, the agent stands no worse to the limit than its bound does, over all "
        "scenarios of this kind. Each dot is a scenario."
    )
    headings = ["", "Agent", "Bound", "Limit", "Reference", "Worst case", "Beyond the limit"]
    caption = "A scenario in which a controller did not finish is left out of the figures that need it."
    tables = [Table(headings, [_row(one, one is result.mean_return) for one in estimates], caption), _failures(result)]
    panels = [_panel(one, one is result.mean_return) for one in estimates[-_MOST_PLOTS:] if one.samples]
    figures = {"": plots.grid(panels, 2 if len(panels) in (1, 2, 4) else 3, 220, linked=False)} if panels else {}
    return Section("New scenarios", text, figures, tables, list(_failure_rates(result)))


def _row(one: Estimate, is_return: bool) -> list[Cell]:
    worst, beyond = Cell(""), Cell("")
    if one.worst:
        against = "" if one.worst.reference is None else f" vs {number(one.worst.reference)}"
        worst = Cell(number(one.worst.agent) + against, f"scenario {one.worst.scenario}", value=one.worst.agent)
    if one.beyond is not None and one.beyond_share_bound is not None:
        note = f"at most {_rounded_up(one.beyond_share_bound)} of all"
        beyond = Cell(f"{one.beyond} of {len(one.samples)}", note, value=one.beyond)
    bound = _beside(one.bound, one.reference)._replace(tone="" if one.limit is None else "good" if one.holds else "bad")
    figures = [_beside(one.agent, one.reference), bound, numeric(one.limit), numeric(one.reference)]
    return [Cell("Return") if is_return else Cell(one.requirement), *figures, worst, beyond]


def _rounded_up(bound: float) -> str:
    return percent(math.ceil(bound * 1000) / 1000).removeprefix("+")


def _beside(value: float | None, reference: float | None) -> Cell:
    change = relative_change(value, reference)
    return numeric(value)._replace(note="" if change is None else percent(change))


def _panel(one: Estimate, is_return: bool) -> plots.Panel:
    """Against the reference's figure where there is one, so that the limit is a line in either case."""
    paired = [sample for sample in one.samples if sample.reference is not None]
    samples = paired or one.samples
    x = [sample.reference or 0.0 for sample in paired] or list(range(1, len(samples) + 1))
    dots = plots.dots("Scenario", x, [sample.agent for sample in samples], plots.AGENT, size=6, opacity=0.7)
    traces, ends = [dots | {"text": [f"scenario {sample.scenario}" for sample in samples]}], [min(x), max(x)]
    if one.limit is not None:
        limits = [one.stated.limit({one.figure: end}) or 0.0 for end in ends]
        traces.append(plots.line("Limit, or the reference's return", ends, limits, plots.REFERENCE, dash="5px,3px"))
    across = plots.titled("Reference" if paired else "Scenario")
    return plots.Panel("Return" if is_return else one.requirement, traces, across, plots.titled("Agent"))


def _failures(result: Verification) -> Table:
    rows = [
        [Cell(who.capitalize()), Cell(str(seed), value=seed), Cell(cause)]
        for who, one in result.controllers.items()
        for seed, cause in list(one.failures.scenarios.items())[:_MOST_FAILURES]
    ]
    return Table(["Did not finish", "Scenario", "Cause"], rows)


def _failure_rates(result: Verification) -> list[str]:
    return [
        f"The {who} failed in {len(one.failures.scenarios)} of {result.scenarios} scenarios, which bounds its rate "
        f"of failure at {_rounded_up(one.failures.share_bound)}."
        for who, one in result.controllers.items()
    ]


def worst_section(result: Verification, exhibits: Exhibits, signature: Signature, view: PlantView) -> Section:
    worst, (_, ours, theirs) = result.worst, exhibits.worst
    aim = "falls furthest short of the reference's" if result.reference else "is lowest"
    text = (
        f"Where the agent's return {aim}. The search began with the worst of the {result.scenarios} scenarios, and "
        f"tried {counted(worst.tried, 'change')} to their seeds, drives and varied values. A worse one may exist."
    )
    if worst.agent_problem:
        text = f"The agent does not finish this scenario: {worst.agent_problem[-200:]}."
    settings = {"seed": worst.conditions.seed, **dict(flattened(worst.conditions.variation))}
    settings |= {"drive": drive.name} if (drive := ours.job.scenario.drive) else {}
    conditions = Table(["Condition", ""], [[Cell(key), Cell(setting_text(value))] for key, value in settings.items()])
    terms = [term.name for term in signature.rewards if worst.agent.get(term.name) or worst.reference.get(term.name)]
    names = dict.fromkeys(["return", *(one.figure for one in result.requirements), *terms])
    rows = [
        [Cell(name), _beside(worst.agent.get(name), worst.reference.get(name)), numeric(worst.reference.get(name))]
        for name in list(names)[:_MOST_ROWS]
    ]
    agent, reference = (
        Driven(scenario=one.job.scenario, episode=one.episode) if one and one.episode else None
        for one in (ours, theirs)
    )
    figure = agent and drive_figure(signature, view, agent, reference)
    notes = ["`xilrl verify RUN --replay worst --traces DIR` drives it again. A scenario's number works too."]
    tables = [
        Table(["", "Agent", "Reference"], rows, "A reward term has its mean over a step, unweighted."),
        conditions,
    ]
    return Section("Worst scenario", text, {"": figure} if figure else {}, tables, notes)
