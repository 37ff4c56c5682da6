"""How a sweep is shown."""

from __future__ import annotations

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rich.console import Console, Group
from rich.live import Live
from rich.measure import Measurement
from rich.table import Table

from xilrl.cli.console import offer_resume, plain_console, printable, stdout_kept_clean

if TYPE_CHECKING:
    from xilrl.sweeps.ranking import Ranking, Spread

_LIVE_SETTINGS, _FINAL_SETTINGS, _PROBLEMS = 12, 30, 3
_LOG_WIDTH = 160


class Sweeping:
    """A live table on a terminal, and a line for each trial that ends in a log."""

    def __init__(self, folder: Path, *, as_json: bool = False) -> None:
        self._folder, self._as_json = folder, as_json
        self._console = plain_console(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._stack = ExitStack()
        self._ended: set[str] | None = None

    def __enter__(self) -> Self:
        self._stack.enter_context(stdout_kept_clean())
        self._stack.callback(self._live.stop)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._stack.close()
        if self._ended is not None:
            offer_resume(self._console, kind, self._folder)

    def __call__(self, ranking: Ranking) -> None:
        ended = {trial.name: trial for trial in ranking.trials if trial.is_over}
        if self._console.is_terminal:
            self._live.start()
            self._live.update(Group(_headline(ranking), _table(ranking, _LIVE_SETTINGS, self._console)), refresh=True)
        elif self._ended is None:
            self._console.print(_headline(ranking), soft_wrap=True)
        elif news := [f"{name} {trial.state}" for name, trial in ended.items() if name not in self._ended]:
            self._console.print(f"{', '.join(news)}. {_headline(ranking)}", soft_wrap=True)
        self._ended = set(ended)

    def end(self, ranking: Ranking) -> None:
        if self._as_json:
            print(json.dumps(ranking.as_dict()))
            return
        console = plain_console()
        if not console.is_terminal:
            console.width = _LOG_WIDTH
        print(_headline(ranking), printable(_rule(ranking)), "", sep="\n")
        console.print(_table(ranking, _FINAL_SETTINGS, console))
        print("", *map(printable, [*_notes(ranking), *self._results(ranking)]), sep="\n")

    def _results(self, ranking: Ranking) -> list[str]:
        from xilrl.sweeps.folder import Sweep

        sweep = Sweep(self._folder)
        if not sweep.ranking_file.exists() or not all(trial.is_over for trial in ranking.trials):
            return [f"If the sweep is not running, go on with: xilrl resume {self._folder}"]
        lines = [f"All figures:  {sweep.ranking_file}"]
        if sweep.page_file.exists():
            lines.append(f"Comparison:   {sweep.page_file}")
        if not ranking.winner:
            return [
                *lines,
                "There is no best config: no setting has a complete validation that meets all requirements.",
            ]
        agent = sweep.run(ranking.typical_trial(ranking.winner)).folder
        return [*lines, f"Best config:  {sweep.best_file}", f"Its agent:    {agent}"]


def _headline(ranking: Ranking) -> str:
    states = [trial.state for trial in ranking.trials]
    counts = (
        f"{states.count(state)} {state}" for state in ("finished", "stopped", "failed", "running") if state in states
    )
    return f"{ranking.plan.settings * len(ranking.plan.seeds)} trials: {', '.join(counts) or 'starting'}."


def _rule(ranking: Ranking) -> str:
    objective, seeds = ranking.plan.objective, len(ranking.plan.seeds)
    figure = "return on the config's own reward" if objective.figure == "return" else objective.figure
    over = f", as median (range) of {seeds} seeds" if seeds > 1 else ""
    return f"Ranked by the {'highest' if objective.highest_wins else 'lowest'} {figure}{over}."


def _table(ranking: Ranking, most: int, console: Console) -> Table:
    """With as many of the plant's metrics as there is room for."""
    names = ranking.names
    for count in range(len(names), len(ranking.plan.objective.names) - 1, -1):
        table = _table_of(ranking, most, names[:count])
        if Measurement.get(console, console.options.update_width(10_000), table).maximum <= console.width:
            break
    return table


def _table_of(ranking: Ranking, most: int, names: list[str]) -> Table:
    from xilrl.sweeps.space import spell

    table = Table(box=None, pad_edge=False)
    for title in ("Setting", *ranking.plan.space, *names):
        table.add_column(printable(title), justify="right", overflow="fold")
    table.add_column()
    for standing in ranking.standings[:most]:
        figures = [_figure(standing.figures.get(name), with_range=name == names[0]) for name in names]
        cells = [f"{standing.setting:03d}", *map(spell, standing.values.values()), *figures, standing.remark]
        table.add_row(*map(printable, cells), style="bold" if standing is ranking.winner else None)
    if reference := ranking.reference:
        figures = [f"{reference[name]:.4g}" if name in reference else "" for name in names]
        table.add_row("Reference", *[""] * len(ranking.plan.space), *figures)
    return table


def _figure(spread: Spread | None, *, with_range: bool) -> str:
    if spread is None:
        return ""
    extent = f" ({spread.low:.4g} to {spread.high:.4g})" if with_range and spread.low < spread.high else ""
    return f"{spread.median:.4g}{extent}"


def _notes(ranking: Ranking) -> list[str]:
    notes = []
    if len(ranking.standings) > _FINAL_SETTINGS:
        notes.append(f"These are the best {_FINAL_SETTINGS} of {len(ranking.standings)} settings.")
    if not ranking.plan.same_validation:
        notes.append("The varied keys change the plant or its validation, so each setting faced a test of its own.")
    if rivals := ranking.close_rivals:
        others = ", ".join(f"{rival.setting:03d}" for rival in rivals)
        notes.append(f"The winner's range overlaps that of {others}, so its lead may be luck.")
    failed = [trial for trial in ranking.trials if trial.state == "failed"]
    return notes + [f"{trial.name} failed: {trial.problem}" for trial in failed[:_PROBLEMS]]
