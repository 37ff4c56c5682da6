"""What exploring costs on a rig by default: `python -m benchmarks.exploration [FOLDER]`.

An agent drives the same training scenarios with the stage's exploration and without any, once as it comes from the
model and once as the stage leaves it. The diesel's runs are those of `benchmarks.transfer`, in the same folder.
"""

import os
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import xilrl
from benchmarks.study import SEEDS, print_table, spread, study_folder, trained
from benchmarks.transfer.arms import Study
from benchmarks.transfer.direct_rig import direct_rig
from benchmarks.transfer.parts import GAPS
from benchmarks.transfer.trial import GAPS as GAP_FOLDER
from xilrl.launch.spec import RunSpec
from xilrl.minion.rigs.bridges import open_bridge
from xilrl.policies.conversion import with_exploration
from xilrl.protocol.job import Task
from xilrl.runs.folder import Run
from xilrl.runs.history import find_checkpoint
from xilrl.runs.metrics import read_rows
from xilrl.runs.score import episode_return

PLANTS = Path(__file__).parent / "plants"
SET_POINT_PLANTS = {
    "Heated tank": (str(PLANTS / "tank.toml"), f"{PLANTS / 'tank_rig.py'}:TankRig"),
    "Pressure vessel": (str(PLANTS / "pressure.toml"), f"{PLANTS / 'pressure.py'}:VesselRig"),
}
EPISODES = 12


def cost_ratio(run: Path, checkpoint: str, rig: str | Path) -> tuple[float, float]:
    """And the standard deviation of the exploration."""
    config, info = Run(run).config(), Run(run).info()
    policy, factors = find_checkpoint(f"{run}@{checkpoint}")[1].policy, info.signature.reward_factors(config.reward)
    schedule = RunSpec.of_run(Run(run)).schedule
    jobs = [schedule.training_job(with_exploration(policy), 1000, n, schedule.episode_steps) for n in range(EPISODES)]
    costs, none = [], dict.fromkeys(info.explore, 0.0)
    for explore in (none, info.explore):
        task = Task(
            run="study", stage="hil", signature=info.signature, plant=None, parameters={}, trained=True, explore=explore
        )
        with closing(open_bridge(rig, task)) as bridge:
            costs.append(sum(episode_return(bridge.run(job), factors) for job in jobs))
            size = bridge.limits.explore[0]
    return costs[1] / costs[0], size


def row(name: str, runs: list[Path], rig: str | Path) -> list[str]:
    first, sizes = zip(*(cost_ratio(run, "0", rig) for run in runs), strict=True)
    progress = [xilrl.status(run).progress for run in runs]
    return [
        name,
        spread(sizes, ".1f"),
        spread(first),
        spread(cost_ratio(run, "best", rig)[0] for run in runs),
        spread((find_checkpoint(f"{run}@0")[1].validation.mean_return for run in runs), ".4g"),
        spread((each.best.mean_return for each in progress), ".4g"),
        f"{progress[0].reference.mean_return:.4g}",
        str(sum(int(cells["failures"]) for run in runs for cells in read_rows(run / "metrics.csv"))),
    ]


def stage(config: str, rig: str, folder: Path, seed: int) -> Path:
    parent, run = trained(config, folder / f"mil-{seed}", seed), folder / f"hil-{seed}"
    if not run.exists():
        xilrl.train(config, run, overrides={"seed": seed, "stage": "hil", "stop.cycles": 4}, parent=parent, rig=rig)
    return run


if __name__ == "__main__":
    folder, rows = study_folder("transfer"), []
    os.environ["XDG_DATA_HOME"] = str(folder.absolute() / "logbooks")
    for name, (config, rig) in SET_POINT_PLANTS.items():
        rows.append(row(name, [stage(config, rig, folder / name.split()[1], seed) for seed in SEEDS], rig))
    study = Study(folder, workers=1)
    for gap in GAPS:
        study.default(gap)
        with TemporaryDirectory() as files:
            rig = direct_rig(Path(files), GAP_FOLDER / f"{gap}.toml", [32, 32])
            rows.append(row(f"Diesel, {gap}", study.runs(f"{gap}/default"), rig))
    header = ["", "Size", "Cost, first agent", "Cost, best agent", "First return", "Best", "Reference", "Failures"]
    print_table(header, rows)
