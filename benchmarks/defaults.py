"""xilrl's defaults beside the suite: two Gymnasium tasks, and a correction on the hybrid's A-ECMS.

python -m benchmarks.defaults [FOLDER]
"""

import xilrl
from benchmarks.study import SEEDS, percent, print_table, spread, study_folder, trained
from benchmarks.suite.scoring import on_plant, score
from xilrl.plants.gym import GymPlant
from xilrl.runs.history import find_checkpoint

FOLDER = study_folder("defaults")
TASKS = {"MountainCarContinuous-v0": 90, "CartPole-v1": 475}
UNSEEN_CYCLES = ("udds", "us06", "hwfet", "town", "highway")


def task_row(name: str, goal: float) -> list[str]:
    runs = [trained(f"gym:{name}", FOLDER / f"{name}-{seed}", seed) for seed in SEEDS]
    plant, policies = GymPlant(name), [find_checkpoint(run)[1].policy for run in runs]
    returns = [score(on_plant(plant, policy)).mean_return for policy in policies]
    return [f"`{name}`", str(goal), spread(returns, ".1f")]


def hybrid_rows() -> list[list[str]]:
    config = FOLDER / "hev.toml"
    config.write_text('[plant]\nname = "hev"\n[algorithm]\nresidual = 0.25\n[stop]\nsteps = 295000\n')
    runs = [trained(str(config), FOLDER / f"hev-{seed}", seed) for seed in SEEDS]
    rows = [["Cycle of the best checkpoint", spread((xilrl.status(run).progress.best_cycle for run in runs), "g")]]
    for cycle in UNSEEN_CYCLES:
        results = [xilrl.evaluate(run, cycle=cycle) for run in runs]
        excess = [percent(result.agent.metrics["fuel_l"], result.reference.metrics["fuel_l"]) for result in results]
        rows.append([f"Fuel above the A-ECMS on `{cycle}`, %", spread(excess)])
    return rows


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    print_table(["Task", "Solved at", "Return"], [task_row(name, goal) for name, goal in TASKS.items()])
    print_table(["The hybrid as a correction", ""], hybrid_rows())
