"""Starting, resuming and looking at sweeps."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from xilrl.config.loading import Overrides, config_path
from xilrl.errors import RunStoppedError, XilrlError
from xilrl.master.extra import require_master_extra
from xilrl.minion.local import end_child, start_child
from xilrl.sweeps.folder import Sweep
from xilrl.sweeps.outcome import conclude
from xilrl.sweeps.planning import check_placement, plan_sweep, require_same_plants
from xilrl.sweeps.ranking import Ranking, rank
from xilrl.sweeps.records import Placement

SweepWatch = Callable[[Ranking], None]
"""Is called about twice a second with the ranking so far."""

_WATCH_EVERY_S = 0.5


def sweep(
    config: str | Path,
    out: str | Path,
    *,
    vary: Mapping[str, object] | None = None,
    seeds: int | None = None,
    samples: int | None = None,
    rank_by: str = "return",
    require: Sequence[str] = (),
    early_stop: bool = True,
    overrides: Overrides | None = None,
    parent: str | Path | None = None,
    ray: str | None = None,
    parallel: int | None = None,
    minions: int = 1,
    watch: SweepWatch | None = None,
) -> Ranking:
    """Train every combination of the values in `vary`, or search them with `samples` settings, and rank them.

    `vary` gives each dotted key a list of values, or a range as text: `"0.1..0.4"` or `"1e-4..1e-2:log"`.
    """
    require_master_extra()
    folder = Sweep(out)
    folder.check_vacant()
    plan, table = plan_sweep(
        config,
        overrides or {},
        vary or {},
        seeds=seeds,
        samples=samples,
        rank_by=rank_by,
        require=[require] if isinstance(require, str) else require,
        early_stop=early_stop,
        parent=parent,
        placement=Placement(ray=ray, parallel=parallel, minions=minions),
    )
    with folder.locked():
        folder.create(plan, table, config_path(config).read_bytes())
        return _carry_out(folder, watch)


def resume_sweep(
    sweep: str | Path,
    *,
    ray: str | None = None,
    parallel: int | None = None,
    minions: int | None = None,
    watch: SweepWatch | None = None,
) -> Ranking:
    """Go on with a sweep, and try its failed trials again. As for a run, `minions` without `ray` means here."""
    require_master_extra()
    folder = Sweep.open(sweep)
    with folder.locked():
        plan, table = folder.plan(), folder.table().replace(problem=None)
        placement = plan.placement
        if ray or minions is not None:
            placement = Placement(ray=ray, minions=placement.minions if minions is None else minions)
        plan = plan.replace(placement=placement if parallel is None else placement.replace(parallel=parallel))
        for trial in list(table.trials.values()):
            if trial.state in ("running", "failed"):
                table.enter(trial.replace(state="waiting", problem=None))
        if len(table.settings) == plan.settings and all(trial.is_over for trial in table.trials.values()):
            return conclude(folder)
        require_same_plants(plan)
        check_placement(plan)
        folder.write_plan(plan)
        folder.write_table(table)
        return _carry_out(folder, watch)


def sweep_status(sweep: str | Path) -> Ranking:
    """The ranking so far."""
    folder = Sweep.open(sweep)
    return rank(folder.plan(), folder.table())


def _carry_out(folder: Sweep, watch: SweepWatch | None) -> Ranking:
    with folder.log_file.open("ab") as log:
        process = start_child("xilrl.sweeps", str(folder.folder.absolute()), log, log)
    try:
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_WATCH_EVERY_S)
            if watch:
                watch(sweep_status(folder.folder))
    finally:
        end_child(process)
    table = folder.table()
    if table.problem:
        raise XilrlError(f"{table.problem}.\nOnce that is put right, go on with `xilrl resume {folder.folder}`")
    if process.returncode or not all(trial.is_over for trial in table.trials.values()):
        ending = folder.log_file.read_text(errors="replace")[-2000:]
        raise RunStoppedError(f"Ray ended with status {process.returncode}. {folder.log_file} ends with:\n{ending}")
    return conclude(folder)
