"""What a sweep leaves for its user: the ranking as a table, and the best config."""

import csv
import io
import json

import tomli_w

from xilrl.config.loading import load_config
from xilrl.disk import write_atomically
from xilrl.errors import RunStoppedError
from xilrl.launch.transfer import sets_initial_std
from xilrl.measurements.tables.formulas import spreadsheet_text
from xilrl.sweeps.folder import Sweep
from xilrl.sweeps.ranking import Ranking, Spread, Standing, rank
from xilrl.sweeps.space import spell


def conclude(sweep: Sweep) -> Ranking:
    ranking = rank(sweep.plan(), sweep.table())
    if all(trial.state == "failed" for trial in ranking.trials):
        raise RunStoppedError(f"every trial failed. {ranking.trials[0].name}: {ranking.trials[0].problem}")
    _write_ranking(sweep, ranking)
    if ranking.winner:
        write_atomically(sweep.best_file, _best_config(sweep, ranking, ranking.winner).encode())
    else:
        sweep.best_file.unlink(missing_ok=True)
    return ranking


def _write_ranking(sweep: Sweep, ranking: Ranking) -> None:
    names = ranking.names
    headings = [name if part == "median" else f"{name}_{part}" for name in names for part in Spread._fields]
    rows: list[list[object]] = [["rank", "setting", *ranking.plan.space, "seeds", "remark", *headings]]
    for place, standing in enumerate(ranking.standings, 1):
        values = [value if isinstance(value, int | float) else spell(value) for value in standing.values.values()]
        figures = [cell for name in names for cell in standing.figures.get(name, (None,) * 3)]
        rows.append([place, standing.setting, *values, len(standing.trials), standing.remark, *figures])
    text = io.StringIO()
    csv.writer(text).writerows([_inert(cell) for cell in row] for row in rows)
    write_atomically(sweep.ranking_file, text.getvalue().encode())


def _inert(cell: object) -> object:
    return spreadsheet_text(cell) if isinstance(cell, str) else cell


def _best_config(sweep: Sweep, ranking: Ranking, winner: Standing) -> str:
    """With the typical seed, so that training it gives that trial again."""
    trial = ranking.typical_trial(winner)
    notes = [f"The best setting of its sweep, as in trial {trial.name}: {json.dumps(winner.values)}"]
    config = sweep.run(trial).config().model_dump(exclude_none=True)
    if ranking.plan.parent:
        start = f"--from {json.dumps(ranking.plan.parent)}"
        # With --from, it matters whether and where `initial_std` is given, and not only its value.
        overrides = ranking.plan.overrides_for(winner.values, trial.seed)
        if "initial_std" not in load_config(sweep.base_file, overrides).algorithm.model_fields_set:
            config["algorithm"].pop("initial_std", None)
        elif sets_initial_std(overrides):
            start += f" --set algorithm.initial_std={config['algorithm']['initial_std']}"
        notes.append(f"The trials started with {start}")
    return "".join(f"# {note}\n" for note in notes) + "\n" + tomli_w.dumps(config)
