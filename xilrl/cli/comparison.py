"""Tables of an agent beside its reference controller."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from rich.table import Table

from xilrl.cli.console import plain_console, printable

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from xilrl.runs.matrix import Case, Matrix
    from xilrl.runs.score import Comparison, Score


def show_comparison(comparison: Comparison) -> None:
    from xilrl.runs.score import relative_change

    titles = {"agent": f"Agent (cycle {comparison.cycle})", "reference": "Reference"}
    columns = {titles[who]: _figures(score) for who, score in comparison.scores.items()}
    compares = comparison.compares
    table = Table(box=None, pad_edge=False)
    table.add_column(overflow="fold")
    for title in (*columns, *(["Change"] if compares else [])):
        table.add_column(title, justify="right", no_wrap=True)
    for name in dict.fromkeys(name for values in columns.values() for name in values):
        values = [column.get(name) for column in columns.values()]
        cells = ["" if value is None else f"{value:.5g}" for value in values]
        if compares and name not in _incomparable(comparison) and (change := relative_change(*values)) is not None:
            cells.append(_percent(change))
        table.add_row(printable(name), *cells)
    console = plain_console()
    if comparison.unseen:
        scenarios = f"{comparison.unseen} scenario{'s' * (comparison.unseen > 1)}"
        console.print(f"On {scenarios} that neither training nor the choice of the checkpoint has seen:")
    console.print(table)
    for one in comparison.agent.compliance if comparison.agent else ():
        console.print(printable(f"{'Met' if one.met else 'Missed'}: {one}"), soft_wrap=True)
    for who, score in comparison.scores.items():
        if score.problem:
            problem = f"{titles[who]} did not finish, so its figures do not compare: {score.problem}"
            console.print(printable(problem), style="red")
    for remark in (*_remarks(comparison), *_origins([comparison])):
        console.print(printable(f"{remark[0].upper()}{remark[1:]}."), soft_wrap=True)


def show_matrix(matrix: Matrix) -> None:
    """A row for each case: the agent's figures, and under each its change from the reference."""
    from xilrl.runs.score import distinct_name, relative_change

    comparisons = [case.comparison for case in matrix.cases]
    names = list(dict.fromkeys(name for one in comparisons if one.agent for name in _figures(one.agent)))
    conditions = [_conditions(case) for case in matrix.cases]
    table = Table(*map(printable, conditions[0]), box=None, pad_edge=False)
    for name in names:
        table.add_column(printable(distinct_name(name, conditions[0])), justify="right")
    problems, remarks = [], []
    for labels, comparison in zip(conditions, comparisons, strict=True):
        agent, reference, case = comparison.agent, comparison.reference, ", ".join(labels.values())
        ours = _figures(agent) if agent and not agent.problem else {}
        theirs = _figures(reference) if reference and comparison.compares else {}
        theirs = {name: value for name, value in theirs.items() if name not in _incomparable(comparison)}
        changes = [relative_change(ours.get(name), theirs.get(name)) for name in names]
        cells = [f"{ours[name]:.5g}" if name in ours else "-" for name in names]
        cells = [cell if c is None else f"{cell}\n{_percent(c)}" for cell, c in zip(cells, changes, strict=True)]
        table.add_row(*map(printable, labels.values()), *cells)
        problems += [
            f"{case}: the {who} did not finish: {s.problem}" for who, s in comparison.scores.items() if s.problem
        ]
        remarks += [f"{case}: {remark}." for remark in _remarks(comparison)]
    console = plain_console()
    console.width = max(console.width, console.measure(table, options=console.options.update_width(10_000)).maximum)
    console.print(table)  # A wrapped line is better than a number that is cut short.
    if any(comparison.reference for comparison in comparisons):
        console.print("Under each of the agent's figures stands its change from the reference.")
    for problem in problems:
        console.print(printable(problem), style="red", soft_wrap=True)
    for remark in (*remarks, *(f"{origin}." for origin in _origins(comparisons))):
        console.print(printable(remark), soft_wrap=True)


def _figures(score: Score) -> dict[str, float]:
    """The parts of the return have the names of their columns in `metrics.csv`."""
    parts = {f"return_{name}": part for name, part in score.parts.items()}
    return {"return": score.mean_return, **parts, **score.metrics}


def _incomparable(comparison: Comparison) -> list[str]:
    return ["return"] * bool(comparison.reference and comparison.reference.unscored)


def _remarks(comparison: Comparison) -> Iterator[str]:
    if comparison.reference and (omission := comparison.reference.omission):
        yield omission
    if worse := comparison.worse_terms:
        yield f"the agent is worse than the reference in: {', '.join(worse)}"
    if comparison.rigs_differ:
        yield "the agent and the reference drove on different rigs, so their figures do not compare"
    for who, score in comparison.scores.items():
        if score.outlier:
            yield f"one step decides the {who}'s return: {score.outlier}"


def _origins(comparisons: Sequence[Comparison]) -> list[str]:
    """Where the figures come from, if from a rig."""
    scores = [pair for comparison in comparisons for pair in comparison.scores.items()]
    one_rig = len({score.rig for _, score in scores}) == 1
    origins = [f"{'Driven' if one_rig else f'The {who} drove'} on {score.rig}" for who, score in scores if score.rig]
    origins += [f"The reference is that rig's record of {s.recorded}" for _, s in scores if s.recorded and s.rig]
    origins += [f"The reference is a rig's record of {s.recorded}" for _, s in scores if s.recorded and not s.rig]
    origins += [f"A frozen sensor is not noticed for {', '.join(s.unwatched)}" for _, s in scores[:1] if s.unwatched]
    return list(dict.fromkeys(origins))


def _conditions(case: Case) -> dict[str, str]:
    cycle = {"cycle": Path(case.drive_cycle).name} if case.drive_cycle else {}
    keys = [key.removeprefix("plant.parameters.") for key in case.settings]
    titles = [full if key in ("cycle", "return") else key for key, full in zip(keys, case.settings, strict=True)]
    return cycle | dict(zip(titles, map(str, case.settings.values()), strict=True))


def _percent(change: float) -> str:
    return f"{change * 100:+z.1f} %" if abs(change) < 1e6 else f"{change * 100:+.1e} %"
