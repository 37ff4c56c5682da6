"""The `report` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import xilrl


def report(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders. Seeds of one config form a group.")],
    out: Annotated[
        Path | None, Option(metavar="FILE.html", help="Default: RUN/report.html, or comparison.html for several.")
    ] = None,
) -> None:
    """Write one HTML page about a run, or one that compares several."""
    print(f"Wrote {xilrl.report(runs, out=out)}")
