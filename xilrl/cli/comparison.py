"""Tables of an agent beside its reference controller."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from rich.table import Table

from xilrl.cli.console import plain_console, printable

if TYPE_CHECKING:
    from xilrl.runs.matrix import Case, Matrix
    from xilrl.runs.score import Comparison


def show_comparison(comparison: Comparison) -> None:
    from xilrl.runs.score import relative_change

    scores = {f"Agent (cycle {comparison.cycle})": comparison.agent, "Reference": comparison.reference}
    columns = {title: {"return": s.mean_return, **s.metrics} for title, s in scores.items() if s}
    problems = {title: score.problem for title, score in scores.items() if score and score.problem}
    comparable = len(columns) == 2 and not problems
    table = Table(box=None, pad_edge=False)
    table.add_column()
    for title in (*columns, *(["Change"] if comparable else [])):
        table.add_column(title, justify="right")
    for name in dict.fromkeys(name for values in columns.values() for name in values):
        values = [column.get(name) for column in columns.values()]
        cells = ["" if value is None else f"{value:.5g}" for value in values]
        if comparable and (change := relative_change(*values)) is not None:
            cells.append(_percent(change))
        table.add_row(printable(name), *cells)
    console = plain_console()
    console.print(table)
    for title, problem in problems.items():
        console.print(f"{title} did not finish, so its figures do not compare: {printable(problem)}", style="red")
    if comparison.reference and comparison.reference.recorded:
        console.print(f"The reference is the rig's record of {comparison.reference.recorded}.")


def show_matrix(matrix: Matrix) -> None:
    """A row for each case: the agent's figures, and under each its change from the reference."""
    from xilrl.runs.score import relative_change

    scores = [(case.comparison.agent, case.comparison.reference) for case in matrix.cases]
    names = list(dict.fromkeys(name for agent, _ in scores if agent for name in ("return", *agent.metrics)))
    conditions = [_conditions(case) for case in matrix.cases]
    table = Table(*map(printable, conditions[0]), box=None, pad_edge=False)
    for name in names:
        table.add_column(printable(name), justify="right")
    problems = []
    for labels, (agent, reference) in zip(conditions, scores, strict=True):
        ours, theirs = (score.as_dict() if score and not score.problem else {} for score in (agent, reference))
        changes = [relative_change(ours.get(name), theirs.get(name)) for name in names]
        cells = [f"{ours[name]:.5g}" if name in ours else "-" for name in names]
        cells = [cell if c is None else f"{cell}\n{_percent(c)}" for cell, c in zip(cells, changes, strict=True)]
        table.add_row(*map(printable, labels.values()), *cells)
        problems += [
            f"{', '.join(labels.values())}: the {who} did not finish: {score.problem}"
            for who, score in (("agent", agent), ("reference", reference))
            if score and score.problem
        ]
    console = plain_console()
    console.width = max(console.width, console.measure(table, options=console.options.update_width(10_000)).maximum)
    console.print(table)  # A wrapped line is better than a number that is cut short.
    if any(reference for _, reference in scores):
        console.print("Under each of the agent's figures stands its change from the reference.")
    for problem in problems:
        console.print(printable(problem), style="red", soft_wrap=True)


def _conditions(case: Case) -> dict[str, str]:
    cycle = {"cycle": Path(case.drive_cycle).name} if case.drive_cycle else {}
    return cycle | {key.removeprefix("plant.parameters."): str(value) for key, value in case.settings.items()}


def _percent(change: float) -> str:
    return f"{change * 100:+z.1f} %"
