"""The commands. Each parses its arguments, calls one function of the public API and shows the outcome."""

import json
import logging
import signal
import sys
import warnings
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import xilrl
from xilrl.cli import display, sweep
from xilrl.cli import options as o
from xilrl.cli.comparison import show_comparison
from xilrl.cli.console import print_any_character, print_to_file, printable, stdout_kept_clean
from xilrl.cli.diagnosis import show_diagnosis
from xilrl.cli.evaluate import evaluate
from xilrl.cli.pretrain import pretrain
from xilrl.cli.report import report
from xilrl.cli.rig import app as rig_commands
from xilrl.cli.verify import verify
from xilrl.errors import RunStoppedError, XilrlError

app = typer.Typer(
    help="Train reinforcement-learning controllers across X-in-the-loop stages.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"xilrl {version('xilrl')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    pass


@app.command()
def init(
    preset: Annotated[str, Argument(metavar="PRESET", help="A preset's name, such as egr or own-plant, or gym:ID.")],
    folder: Annotated[Path, Argument(metavar="[DIR]")] = Path(),
) -> None:
    """Write a commented config to edit."""
    files = xilrl.init(preset, folder)
    print(f"Wrote {' and '.join(map(str, files))}. Next: xilrl train {files[0]} --out RUN")


@app.command()
def check(config: o.ConfigArgument, set_: o.Set = None) -> None:
    """Try a config's plant and list every problem."""
    if problems := xilrl.check(config, overrides=o.overrides(set_)):
        raise XilrlError("\n  ".join(["the plant has problems:", *problems]))
    print("No problems found.")


@app.command()
def train(
    config: o.ConfigArgument,
    out: o.Out,
    minions: o.Minions = None,
    parent: o.Parent = None,
    rig: o.Rig = None,
    ray: o.Ray = None,
    gap: o.Gap = None,
    set_: o.Set = None,
) -> None:
    """Train with a master and minions on this machine, or with minions on a Ray cluster."""
    changes = o.overrides(set_, gap)
    with display.Training(out) as shown:
        shown.end(
            xilrl.train(config, out, overrides=changes, minions=minions, parent=parent, rig=rig, ray=ray, watch=shown)
        )


app.command()(pretrain)
app.command()(sweep.sweep)


@app.command()
def master(
    config: o.ConfigArgument,
    out: o.Out,
    listen: Annotated[str, Option(metavar="HOST:PORT", help="Where minions connect. 0.0.0.0 is every interface.")],
    parent: o.Parent = None,
    keys: o.Keys = None,
    set_: o.Set = None,
) -> None:
    """Train with invited minions on other machines."""
    changes = o.overrides(set_)
    with display.Training(out) as shown:
        shown.end(xilrl.run_master(config, out, listen, overrides=changes, parent=parent, keys=keys, watch=shown))


@app.command()
def resume(
    run: o.RunArgument,
    listen: Annotated[str | None, Option(metavar="HOST:PORT", help="Default: as before.")] = None,
    minions: o.Minions = None,
    rig: o.Rig = None,
    ray: o.Ray = None,
    parallel: o.Parallel = None,
    keys: o.Keys = None,
    set_: o.Set = None,
) -> None:
    """Go on where a run or a sweep stopped. --set stop.cycles=N makes a run longer."""
    if sweep.is_sweep(run) or parallel is not None:
        sweep.resume(run, ray, parallel, minions, others=any((listen, rig, keys, set_)))
        return
    changes = o.overrides(set_)
    with display.Training(run) as shown:
        shown.end(
            xilrl.resume(
                run, overrides=changes, listen=listen, keys=keys, minions=minions, rig=rig, ray=ray, watch=shown
            )
        )


@app.command()
def pause(run: o.RunArgument) -> None:
    """Stop a run between episodes, to free its rigs."""
    if xilrl.status(run).state == "running":
        print("Waiting for the running episodes to end. Ctrl-C lets the run go on.")
    print(f"The run is {xilrl.pause(run).state}. Go on with: xilrl resume {run}")


@app.command()
def status(run: o.RunArgument, as_json: o.Json = False) -> None:
    """Show a run's progress, minions and errors, or a sweep's ranking."""
    if sweep.is_sweep(run):
        sweep.status(run, as_json)
        return
    found = xilrl.status(run)
    if as_json:
        print(found.model_dump_json())
    else:
        display.show_status(found)
        show_diagnosis(run)


@app.command()
def invite(
    name: Annotated[str, Argument(metavar="NAME", help="What to call the minion, such as rig-1.")],
    address: Annotated[str, Option(metavar="HOST:PORT", help="Where the minion will find the master.")],
    out: Annotated[Path, Option(metavar="TICKET", help="The file to write.")],
    keys: o.Keys = None,
) -> None:
    """Make the ticket with which one minion joins."""
    xilrl.invite(name, address, out, keys=keys)
    print(f"Wrote {out}. Copy it to the minion's PC, and there: xilrl minion {out.name}")


@app.command()
def revoke(name: Annotated[str, Argument(metavar="NAME")], keys: o.Keys = None) -> None:
    """End a minion's ticket."""
    xilrl.revoke(name, keys=keys)
    print(f"The ticket of {name} is no longer valid.")


@app.command()
def minion(
    ticket: o.TicketArgument,
    plant: o.OwnPlant = None,
    rig: o.Rig = None,
    spool: Annotated[Path | None, Option(metavar="DIR", help="Default: in your data folder.")] = None,
    log: Annotated[Path | None, Option(metavar="FILE", help="Add all output to this file.")] = None,
) -> None:
    """Serve the ticket's master until stopped."""
    if log:
        print_to_file(log)
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("xilrl").setLevel(logging.INFO)
    xilrl.run_minion(ticket, plant=plant, rig=rig, spool=spool)


@app.command()
def service(
    ticket: o.TicketArgument,
    plant: o.OwnPlant = None,
    rig: o.Rig = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the file.")] = Path(),
    kind: Annotated[Literal["systemd", "windows"] | None, Option(help="Default: this PC's.")] = None,
) -> None:
    """Write a systemd unit or Windows task that keeps a minion running."""
    path = xilrl.write_service(ticket, out, plant=plant, rig=rig, kind=kind)
    if path.suffix == ".xml":
        print(f'Wrote {path}. As administrator:\n  schtasks /create /tn {path.stem} /xml "{path}"')
    else:
        print(f"Wrote {path}. Copy it to /etc/systemd/system, then:\n  sudo systemctl enable --now {path.name}")


app.command()(evaluate)
app.command()(verify)


@app.command()
def simulate(
    config: o.ConfigArgument,
    cycle: o.Cycle = None,
    speed_unit: o.SpeedUnit = None,
    as_json: o.Json = False,
    gap: o.Gap = None,
    set_: o.Set = None,
) -> None:
    """Run the reference controller alone."""
    with stdout_kept_clean():
        result = xilrl.simulate(config, cycle=cycle, speed_unit=speed_unit, overrides=o.overrides(set_, gap))
    print(json.dumps(result.as_dict())) if as_json else show_comparison(result)


@app.command()
def export(
    run: o.CheckpointArgument,
    format_: Annotated[Literal["c", "simulink", "fmu", "onnx", "tflite"], Option("--format")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the files.")],
    name: Annotated[str | None, Option("--name", metavar="NAME", help="For its files, functions and macros.")] = None,
    trainable: Annotated[bool, Option("--trainable", help="The block that takes new weights, for rigs.")] = False,
    fmi: Annotated[int | None, Option(metavar="2|3", help="With fmu: the version of FMI. Default: 2.")] = None,
    fallback: Annotated[
        list[str] | None, Option(metavar="ACTION=VALUE", help="An action's safe value. May be repeated.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Even if the checkpoint failed its validation.")] = False,
) -> None:
    """Write the deployable controller."""
    safe = o.fallbacks(fallback)
    for path in xilrl.export(run, format_, out, name=name, trainable=trainable, fmi=fmi, fallback=safe, force=force):
        print(f"Wrote {path}")


app.command()(report)
app.add_typer(rig_commands, name="rig")


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    print_any_character()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform == "win32":
        signal.signal(signal.SIGBREAK, signal.default_int_handler)
    try:
        app(prog_name="xilrl")
    except XilrlError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(1 if isinstance(error, RunStoppedError) else 2)
    except OSError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
