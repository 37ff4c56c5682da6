"""What the commands show of a run."""

from __future__ import annotations

import time
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Self

import typer
from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from xilrl.cli.comparison import show_comparison
from xilrl.cli.console import offer_resume, plain_console, printable
from xilrl.cli.diagnosis import show_diagnosis
from xilrl.cli.requirements import MISSED, show_verdict

if TYPE_CHECKING:
    from xilrl.runs.status import Incident, Status

_LOG_INTERVAL_S = 10.0
_LIVE_MINIONS = 8


def show_status(status: Status) -> None:
    console = plain_console()
    console.print(_overview(status, len(status.minions)))
    for incident in status.incidents:
        console.print(_incident(incident), soft_wrap=True)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _headline(status: Status) -> str:
    progress = status.progress
    parts = [
        f"cycle {progress.cycle}",
        f"{progress.steps:,} steps",
        f"{progress.plant_s / 3600:,.{1 if progress.rig_time is None else 2}f} plant hours",
    ]
    if status.time_left_s is not None:
        parts.append(f"{_clock(status.time_left_s)} left")
    return ", ".join(parts)


def _returns(status: Status) -> str:
    best, reference = status.progress.best, status.progress.reference
    parts = [] if status.train_return is None else [f"training {status.train_return:.4g}"]
    parts += [f"best validation {best.mean_return:.4g} (cycle {status.progress.best_cycle})"] if best else []
    parts += [f"reference {reference.mean_return:.4g}"] if reference and not reference.problem else []
    return ", ".join(parts) or "none yet"


def _rig_time(status: Status) -> str | None:
    spent = status.progress.rig_time
    if not spent or not spent.total_s:
        return None
    shares = ", ".join(f"{purpose.removesuffix('_s')} {seconds / spent.total_s:.1%}" for purpose, seconds in spent)
    return f"{spent.total_s / 3600:,.2f} h: {shares}; {status.progress.overruns:,} overruns"


def _overview(status: Status, most_minions: int) -> RenderableType:
    facts = Table.grid(padding=(0, 2))
    facts.add_row("State", printable(f"{status.state}: {status.activity}" if status.activity else status.state))
    bar = Table.grid(padding=(0, 1))
    bar.add_row(f"{status.share_done:.0%}", ProgressBar(total=1, completed=status.share_done, width=40))
    facts.add_row("Progress", Group(bar, _headline(status)))
    facts.add_row("Return", _returns(status))
    if status.rig:
        facts.add_row("Rig", printable(str(status.rig)))
    if rig_time := _rig_time(status):
        facts.add_row("Rig time", rig_time)
    if status.state in ("running", "pausing"):
        minions = Table.grid(padding=(0, 2))
        for minion in status.minions[:most_minions]:
            speed = f"{minion.steps_per_s:,.0f} steps/s" if minion.steps_per_s else ""
            further = f" ({minion.rig}: training only)" if status.rig and minion.rig not in (None, status.rig) else ""
            minions.add_row(minion.name, f"{minion.episodes:,} episodes", speed, printable(minion.state + further))
        facts.add_row("Minions", Group(f"{len(status.minions)} connected to {status.address}", minions))
    return facts


def _incident(incident: Incident) -> str:
    return printable(f"{incident.time} {incident.minion}: {incident.text.rstrip()}")


class Training:
    """A live view on a terminal, and a line now and then in a log."""

    def __init__(self, run: Path) -> None:
        from xilrl.runs.folder import Run

        self._run, self._report = run, Run(run).report_file
        self._console = plain_console(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._incidents_shown = 0
        self._rig_shown = False
        self._next_line: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._live.stop()
        if self._next_line is not None:
            offer_resume(self._console, kind, self._run)

    def __call__(self, status: Status) -> None:
        if self._next_line is None:
            self._console.print(f"The report grows with the run: {self._report}", soft_wrap=True)
            for verb, parts in status.inheritance if status.inheritance and status.progress.cycle == 0 else ():
                self._console.print(printable(f"{verb.capitalize()}: {', '.join(parts) or 'nothing'}."))
        if status.rig and not self._rig_shown:
            self._rig_shown = True
            self._console.print(printable(f"This stage runs on {status.rig}."), soft_wrap=True)
        self._show_incidents(status)
        if self._console.is_terminal:
            self._next_line = 0.0
            self._live.start()
            self._live.update(_overview(status, _LIVE_MINIONS), refresh=True)
        elif time.monotonic() >= (self._next_line or 0):
            self._next_line = time.monotonic() + _LOG_INTERVAL_S
            line = f"{status.activity} ({status.address}): {_headline(status)}; return: {_returns(status)}"
            self._console.print(printable(line), soft_wrap=True)

    def end(self, status: Status) -> None:
        """A run that has missed its requirements ends the program."""
        self._show_incidents(status)
        self._live.stop()
        progress = status.progress
        because = f", because {status.activity}" if status.activity else ""
        print(f"{status.state.capitalize()} after {_clock(progress.wall_s)}{because}: {_headline(status)}.")
        if status.rig and (status.state == "paused" or not progress.best):  # A comparison names its rig itself.
            print(printable(f"Driven on {status.rig}."))
        if rig_time := _rig_time(status):
            print(f"Rig time: {rig_time}.")
        if status.state == "paused":
            print(f"Go on with: xilrl resume {self._run}")
        elif progress.best:
            show_comparison(progress.headline)
            if progress.best_cycle == 0 < progress.cycle:
                print("No validation beat the agent that this run started from, so that is still its best.")
            if progress.best.handicap and progress.best.travel and progress.reference and progress.reference.travel:
                print(
                    f"The agent moves its actuators {progress.best.travel / progress.reference.travel:.1f} times as "
                    "far as the reference: no calmer one gained half as much. To price that, set reward.travel."
                )
            show_diagnosis(self._run)
        elif not show_diagnosis(self._run):
            print(f"No validation ended without failure. `xilrl evaluate {self._run}@last` shows why.")
        if finished := status.state == "finished":
            show_verdict(self._run, status)
        if self._report.exists():
            print(f"Report: {self._report}")
        if finished and not status.meets_requirements:
            raise typer.Exit(MISSED)

    def _show_incidents(self, status: Status) -> None:
        for incident in status.incidents:
            if incident.number > self._incidents_shown:
                self._incidents_shown = incident.number
                self._console.print(_incident(incident), style="yellow", soft_wrap=True)
