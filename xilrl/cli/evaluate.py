"""The `evaluate` command."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import xilrl
from xilrl.cli import options as o
from xilrl.cli.comparison import show_comparison, show_matrix
from xilrl.cli.console import stdout_kept_clean
from xilrl.errors import XilrlError


def evaluate(
    run: o.CheckpointArgument,
    cycle: Annotated[
        list[str] | None,
        Option(metavar="NAME_OR_FILE", help="Drive this cycle instead of the validation's. May be repeated."),
    ] = None,
    vary: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B,...", help="Drive each cycle with each of these config values. May be repeated."),
    ] = None,
    traces: Annotated[Path | None, Option(metavar="DIR", help="Save every signal of every drive here.")] = None,
    trace_format: Annotated[Literal["csv", "mdf4"] | None, Option("--format", help="Default: csv.")] = None,
    rig: o.Rig = None,
    gap: o.Gap = None,
    speed_unit: o.SpeedUnit = None,
    as_json: o.Json = False,
    set_: o.Set = None,
) -> None:
    """Run a checkpoint's agent beside the reference controller."""
    if trace_format and not traces:
        raise XilrlError("--format is that of the traces: say where they go with --traces DIR")
    from xilrl.config.loading import parse_values
    from xilrl.runs.history import find_checkpoint

    with stdout_kept_clean():
        matrix = xilrl.evaluate_matrix(
            run,
            cycles=cycle or (),
            vary={key: parse_values(text) for key, text in o.variations(vary).items()},
            traces=traces,
            trace_format=trace_format or "csv",
            rig=rig,
            speed_unit=speed_unit,
            overrides=o.overrides(set_, gap),
        )
    if vary or len(matrix.cases) > 1:
        print(json.dumps(matrix.as_dict())) if as_json else show_matrix(matrix)
    else:
        comparison = matrix.cases[0].comparison
        print(json.dumps(comparison.as_dict())) if as_json else show_comparison(comparison)
    on_a_rig = any(case.comparison.agent and case.comparison.agent.rig for case in matrix.cases)
    if not on_a_rig and find_checkpoint(run)[0].config().stage == "hil":
        print("These figures are the model's, not the rig's. --rig RIG.toml drives a rig.", file=sys.stderr)
    if traces and not as_json:
        print(f"The traces are in {traces}")
