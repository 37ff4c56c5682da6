"""What the commands say of a run's requirements."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from rich.table import Table

from xilrl.cli.console import plain_console, printable

if TYPE_CHECKING:
    from xilrl.runs.checkpoint import Progress

MISSED = 3
"""The exit status of a run that ends without meeting its requirements."""


def show_verdict(run: Path, progress: Progress) -> bool:
    """Returns whether the run has requirements that no agent of its own was shown to meet."""
    from xilrl.runs.folder import Run
    from xilrl.runs.trade_off import trade_off, weights_at

    if not (config := Run(run).config()).require:
        return False
    console = plain_console()
    if not (best := progress.best):
        return True
    if not progress.misses:
        weights = weights_at(Run(run), progress)
        found = ", ".join(f"{term} {weight:.3g}" for term, weight in weights.items())
        console.print(printable(f"All requirements are met.{f' The weights found: {found}.' * bool(found)}"))
        return False
    if best.misses:
        console.print(f"No checkpoint meets all requirements. The nearest is that of cycle {progress.best_cycle}:")
    else:
        console.print("The best checkpoint meets all requirements in its validation, but not on the new scenarios:")
    for miss in progress.misses:
        console.print(printable(f"  {miss}"), style="red", soft_wrap=True)
    if best.misses:
        table = Table("Cycle", *map(printable, config.require), "Return", box=None, pad_edge=False)
        for point in trade_off(Run(run), progress):
            cells = ["" if value is None else f"{value:.4g}" for value in (*point.reached, point.mean_return)]
            table.add_row(str(point.cycle), *cells)
        console.print("The trade-off that training found, with each figure as its requirement states it:", table)
    console.print(printable(_advice(progress)), soft_wrap=True)
    return True


def _advice(progress: Progress) -> str:
    assert progress.best
    if not progress.best.misses:
        return "Validate on more scenarios (validation.episodes, validation.varied), and train on all that can occur."
    if judged := [
        one.requirement.figure for one in progress.misses if one.requirement.figure not in progress.best.factors
    ]:
        return f"Training steers only reward terms, and {judged[0]} is none: require the term that it follows from."
    return "The requirements look infeasible for this plant and budget. Relax one, or train for longer."
