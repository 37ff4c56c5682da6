"""What the commands say of a run's requirements."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from rich.table import Table

from xilrl.cli.console import plain_console, printable

if TYPE_CHECKING:
    from xilrl.runs.checkpoint import Progress
    from xilrl.runs.status import Status

MISSED = 3
"""The exit status of a run that ends without meeting its requirements."""


def show_verdict(run: Path, status: Status) -> None:
    from xilrl.runs.folder import Run
    from xilrl.runs.trade_off import trade_off, weights_at

    console, progress = plain_console(), status.progress
    if not (status.require and (best := progress.best)):
        return
    if status.meets_requirements:
        found = ", ".join(f"{term} {weight:.3g}" for term, weight in weights_at(Run(run), progress).items())
        console.print(printable(f"All requirements are met.{f' The weights found: {found}.' * bool(found)}"))
        if not progress.unseen:
            count = sum(max(map(len, part.samples.values()), default=0) for part in (best, best.varied) if part)
            console.print(f"That rests on {count} validation episode{'s' * (count > 1)}, which also chose the agent.")
        return
    if best.misses:
        console.print(
            f"No checkpoint meets all requirements. Cycle {progress.best_cycle} is nearest, and validates so:"
        )
    else:
        console.print("The best checkpoint meets all requirements in its validation, but not on the new scenarios:")
    if progress.fails_more:
        console.print("  It fails in more of the new scenarios than the reference does.", style="red")
    for miss in progress.misses:
        console.print(printable(f"  {miss}"), style="red", soft_wrap=True)
    if best.misses:
        table = Table("Cycle", *map(printable, status.require), "Return", box=None, pad_edge=False)
        for point in trade_off(Run(run), progress):
            cells = ["" if value is None else f"{value:.4g}" for value in (*point.reached, point.mean_return)]
            table.add_row(str(point.cycle), *cells)
        console.print("The trade-off that training found, with each figure as its requirement states it:", table)
    console.print(printable(_advice(progress)), soft_wrap=True)


def _advice(progress: Progress) -> str:
    assert progress.best
    if not progress.best.misses:
        return "Validate on more scenarios (validation.episodes, validation.varied), and train on all that can occur."
    if judged := [
        one.requirement.figure for one in progress.misses if one.requirement.figure not in progress.best.factors
    ]:
        return f"Training steers only reward terms, and {judged[0]} is none: require the term that it follows from."
    return "The requirements look infeasible for this plant and budget. Relax one, or train for longer."
