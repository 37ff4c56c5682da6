"""The `pretrain` command, and how it shows a clone."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.table import Table
from typer import Argument, Option

from xilrl.cli import options as o
from xilrl.cli.comparison import show_comparison
from xilrl.cli.console import plain_console, printable
from xilrl.errors import XilrlError

if TYPE_CHECKING:
    from xilrl.launch.cloning import CloneReport

_MOST_NAMES, _MOST_NOTES = 3, 20


def pretrain(
    config: o.ConfigArgument,
    out: o.Out,
    data: Annotated[
        list[Path] | None,
        Option(metavar="FILES...", help="CSV or MDF files, folders of them, or runs. Default: the plant's reference."),
    ] = None,
    # An option takes one value, so the other files of `--data *.csv` arrive as arguments.
    more_data: Annotated[list[Path] | None, Argument(metavar="FILES", hidden=True)] = None,
    set_: o.Set = None,
) -> None:
    """Clone a controller from recordings or from the plant's reference, to start training from."""
    if more_data and not data:
        raise XilrlError(f"unexpected argument {more_data[0]}: recordings go after --data")
    from xilrl.workflows import pretraining

    files = [*data, *(more_data or [])] if data else None
    report = pretraining.pretrain(config, out, data=files, overrides=o.overrides(set_))
    _show_fit(report)
    if report.comparison:
        print()
        show_comparison(report.comparison)
    else:
        print("\nThe config has no simulated plant, so the clone has not been validated in closed loop.")
    if report.comparison and report.comparison.agent and report.comparison.agent.problem:
        print(f"\nWrote {out}, without a best checkpoint. To start from the clone all the same: --from {out}@last")
    else:
        print(f"\nWrote {out}. Start training from it with: --from {out}")


def _show_fit(report: "CloneReport") -> None:
    print(f"Fitted {report.fitted_steps:,} steps of {report.recordings} recording(s) in {report.episodes} episode(s).")
    if report.correction_steps:
        print(f"The reference corrected the clone's own driving in {report.correction_steps:,} more.")
    for note in report.notes[:_MOST_NOTES]:
        print(f"Note: {printable(note)}")
    if len(report.notes) > _MOST_NOTES:
        print(f"The run's pretraining.json has {len(report.notes) - _MOST_NOTES} more notes.")
    names = ", ".join(report.held_out) if len(report.held_out) <= _MOST_NAMES else f"{len(report.held_out)} recordings"
    print(f"Error on {report.held_out_steps:,} held-out steps ({printable(names)}):")
    table = Table("", "Unit", box=None, pad_edge=False)
    for title in ("RMSE", "RMSE of the mean", "MAE", "MAE of the mean"):
        table.add_column(title, justify="right")
    for error in report.errors:
        figures = (error.rmse, error.rmse_of_mean, error.mae, error.mae_of_mean)
        table.add_row(*map(printable, (error.action, error.unit)), *(f"{value:.4g}" for value in figures))
    plain_console().print(table)
