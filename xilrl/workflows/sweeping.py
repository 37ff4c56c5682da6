"""Starting, resuming and looking at sweeps."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from xilrl.config.loading import Overrides
from xilrl.errors import XilrlError
from xilrl.master.extra import require_master_extra
from xilrl.sweeps.folder import Placement, Sweep
from xilrl.sweeps.planning import check_placement, plan_sweep, require_same_plants
from xilrl.sweeps.process import SweepWatch, run_sweep
from xilrl.sweeps.ranking import Ranking, rank
from xilrl.sweeps.results import conclude
from xilrl.workflows.reporting import report

log = logging.getLogger(__name__)

_SETTINGS_ON_PAGE, _RUNS_ON_PAGE = 12, 60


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
    plan, table, base = plan_sweep(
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
        folder.create(plan, table, base)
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
        if len(table.settings) == plan.settings and table.is_over:
            return _finish(folder)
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
    run_sweep(folder, watch)
    return _finish(folder)


def _finish(folder: Sweep) -> Ranking:
    """The comparison page has the best settings, each with all its seeds that did not fail."""
    ranking = conclude(folder)
    shown = ranking.standings[: min(max(_RUNS_ON_PAGE // len(ranking.plan.seeds), 1), _SETTINGS_ON_PAGE)]
    trials = [trial for standing in shown for trial in standing.trials if trial.share_done and trial.state != "failed"]
    try:
        report([folder.run(trial).folder for trial in trials], out=folder.page_file)
    except XilrlError as error:
        log.warning("The comparison page was not written: %s", error)
    return ranking
