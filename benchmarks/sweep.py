"""A 12-trial sweep of the diesel, and 16 minions on two Ray nodes against one: `python -m benchmarks.sweep`.

Every Ray runs in a network namespace with only loopback. The slow plant waits and does not compute, so the second
figure shows what the fleet loses, on any number of cores.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

import xilrl
from benchmarks.study import print_table
from tests.island import CLUSTER_EXAMPLE, HEAD, RAY, SECOND, Island, kill
from tests.samples import XILRL, column, cycles_done, wait_until

GRID = ["--vary=algorithm.lr=0.0005,0.005,0.02", "--vary=algorithm.gamma=0.9,0.97", "--seeds=2"]
EPISODE_STEPS = 50


def diesel_sweep(folder: Path, options: list[str]) -> None:
    """The whole command, with the start of Ray and the comparison page."""
    xilrl.simulate("egr")  # numba compiles the plant once for each installation.
    with Island() as island:
        started = time.monotonic()
        shown = island.run(*XILRL, "sweep", "egr", "--out=sweep", *GRID, *options, cwd=folder)
        print(f"{shown}\nThe sweep took {time.monotonic() - started:.0f} s.\n", flush=True)


def cycle_time_s(island: Island, run: Path, minions: int, cycles: int, settings: dict[str, object]) -> float:
    """The median of whole cycles, learning and saving included, once all minions are at work."""
    overrides = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    command = ["train", CLUSTER_EXAMPLE / "cruise.toml", "--out", run, "--ray", RAY, "--minions", minions]
    with (run.parent / f"{run.name}.log").open("w") as log:
        master = island.start(*XILRL, *command, *overrides, cwd=run.parent, stderr=log)

    def until(condition) -> None:
        wait_until(lambda: time.sleep(0.2) or master.poll() is not None or condition(), timeout_s=600)
        assert master.poll() is None, Path(log.name).read_text()

    until(lambda: cycles_done(run) >= 0 and sum(one.episodes > 0 for one in xilrl.status(run).minions) == minions)
    first = cycles_done(run) + 1  # This one is left out: it began too soon, or traces the update.
    until(lambda: cycles_done(run) >= first + cycles)
    kill(master)
    return median(np.diff([float(wall_s) for wall_s in column(run, "wall_s")[first - 1 : first + cycles]]))


def slow_plant(folder: Path, minions: int, episode_s: float) -> None:
    settings = {
        "plant.parameters.step_takes_s": episode_s / EPISODE_STEPS,
        "episodes.steps": EPISODE_STEPS,
        "algorithm.steps_per_cycle": minions * EPISODE_STEPS,
        "stop.cycles": 1000,
        "validation.every": 1000,
    }
    with Island() as island:
        for node in (HEAD, SECOND):
            island.start_node(node, cpus=-(-minions // 2))
        one = cycle_time_s(island, folder / "one", 1, 1, settings)
        many = cycle_time_s(island, folder / "many", minions, 9, settings)
    rows = [[str(count), f"{seconds:.2f}", f"{one / seconds:.1f}"] for count, seconds in ((1, one), (minions, many))]
    print_table(["Minions", f"A cycle of {minions} episodes of {episode_s:g} s, in s", "Times as fast"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `xilrl sweep`.")
    parser.add_argument("--only", choices=["sweep", "minions"])
    parser.add_argument("--fleet", type=int, default=16, help="minions to compare with one")
    parser.add_argument("--episode-s", type=float, default=1.5)
    arguments, sweep_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.only != "minions":
            diesel_sweep(Path(scratch), sweep_options)
        if arguments.only != "sweep":
            slow_plant(Path(scratch), arguments.fleet, arguments.episode_s)
