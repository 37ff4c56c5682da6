"""The `verify` command."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from rich.table import Table
from rich.text import Text
from typer import Exit, Option

import xilrl
from xilrl.cli import options as o
from xilrl.cli.comparison import show_comparison
from xilrl.cli.console import plain_console, printable, stdout_kept_clean
from xilrl.errors import XilrlError

if TYPE_CHECKING:
    from xilrl.verification.result import Verification

_OUTCOMES = {True: Text("passed", "green"), False: Text("FAILED", "red"), None: Text("not judged")}


def verify(
    run: o.CheckpointArgument,
    plant: Annotated[str | None, Option("--plant", metavar="PLANT", help="The model. Default: the config's.")] = None,
    scenarios: Annotated[int | None, Option(metavar="N", help="Default: 20 to 200, by the length of training.")] = None,
    replay: Annotated[
        str | None, Option(metavar="SCENARIO", help="Only drive one again: worst, its number or a verify.json.")
    ] = None,
    traces: Annotated[Path | None, Option(metavar="DIR", help="With --replay: save every signal here.")] = None,
    trace_format: Annotated[Literal["csv", "mdf4"] | None, Option("--format", help="Default: csv.")] = None,
    as_json: o.Json = False,
) -> None:
    """Test an agent on new scenarios, with dead time, gain errors and sensor faults. Exit status 1 if it fails."""
    if (traces and not replay) or (trace_format and not traces):
        raise XilrlError("traces are those of one scenario: write --replay worst --traces DIR")
    if replay:
        with stdout_kept_clean():
            comparison = xilrl.replay(run, replay, plant=plant, traces=traces, trace_format=trace_format or "csv")
        print(json.dumps(comparison.as_dict())) if as_json else show_comparison(comparison)
        return
    with stdout_kept_clean(), plain_console(stderr=True).status("Starting") as status:
        result = xilrl.verify(run, plant=plant, scenarios=scenarios, watch=status.update)
    print(json.dumps(result.model_dump(mode="json"))) if as_json else _show(result, run)
    if not result.passed:
        raise Exit(1)


def _show(result: Verification, run: str) -> None:
    from xilrl.runs.history import find_checkpoint
    from xilrl.verification.result import PAGE_NAME

    table = Table(box=None, pad_edge=False)
    for title in ("", f"Agent (cycle {result.cycle})", "Reference", "Needs", ""):
        table.add_column(title, overflow="fold")
    for check in result.checks:
        table.add_row(printable(check.name), check.agent, check.reference, check.needs, _OUTCOMES[check.passed])
    worst, faults = result.worst, result.sensor_faults
    table.add_row("Return", _figure(result.mean_return.agent), _figure(result.mean_return.reference))
    ours = "fails" if worst.agent_problem else _figure(worst.agent.get("return"))
    table.add_row("In the worst scenario", ours, _figure(worst.reference.get("return")))
    table.add_row("Range flag", f"{result.range_flag.share * 100:.3g} % of steps")
    console = plain_console()
    console.print(table)
    if faults:
        failing, caught = sum(bool(f.failures) for f in faults), sum(f.caught == f.scenarios for f in faults)
        console.print(f"Of {len(faults)} sensor faults, {failing} end in a failure. The range flag catches {caught}.")
    for caveat in result.caveats:
        console.print(printable(caveat), soft_wrap=True)
    console.print(printable(f"{result.verdict}."), style="green" if result.passed else "red", soft_wrap=True)
    if (page := find_checkpoint(run)[0].folder / PAGE_NAME).exists():
        console.print(printable(f"The evidence is in {page}"), soft_wrap=True)


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"
