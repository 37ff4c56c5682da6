"""`xilrl train egr` as a user runs it, with nothing compiled yet.

python -m benchmarks.egr [FOLDER [CYCLE_FILE ...]]
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import xilrl
from benchmarks.study import SEEDS, percent, print_table, spread, study_folder
from xilrl.minion.rollout import run_job
from xilrl.plants.cycles.library import load_cycle
from xilrl.plants.egr.plant import EgrPlant
from xilrl.protocol.job import Job, Scenario
from xilrl.runs.history import find_checkpoint

CYCLES = ("wltc3b", "udds", "town", "highway", "us06", "hwfet")
AMBIENTS = {"23 °C": (23.0, 101.3), "-7 °C": (-7.0, 101.3), "35 °C": (35.0, 101.3), "85 kPa": (23.0, 85.0)}
METRICS = ("return", "nox_g", "soot_g", "fuel_l", "boost_error_kpa", "speed_error_kmh")


def train_cold(run: Path, seed: int) -> tuple[float, float, float]:
    """Seconds, and the peak megabytes of the master and of its largest minion."""
    command = [sys.executable, "-m", "xilrl", "train", "egr", "--out", str(run), "--set", f"seed={seed}"]
    master_mb = minion_mb = 0.0
    with tempfile.TemporaryDirectory() as cache:
        started = time.monotonic()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        master = psutil.Popen(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, **quiet)
        while master.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                master_mb = max(master_mb, master.memory_info().rss / 1e6)
                minion_mb = max([minion_mb, *(child.memory_info().rss / 1e6 for child in master.children())])
            time.sleep(0.2)
        assert master.returncode == 0
        return time.monotonic() - started, master_mb, minion_mb


def soot_on_the_curve(nox_g: float) -> float:
    """The reference's soot at this NOx, from a sweep of its set point. Past the sweep's end, its soot there."""
    key, default = "plant.parameters.reference.nox_set_point_g_per_kg", EgrPlant().parameters.reference
    set_points = default.nox_set_point_g_per_kg * np.geomspace(0.1, 10, 21)
    curve = [xilrl.simulate("egr", overrides={key: float(point)}).reference.metrics for point in set_points]
    nox, soot = np.array(sorted((point["nox_g"], point["soot_g"]) for point in curve)).T
    return float(np.interp(nox_g, nox, soot))


def times_real_time(run: Path) -> float:
    job = Job(
        id="a", policy=find_checkpoint(run)[1].policy, scenario=Scenario(drive=load_cycle("wltc3b")), max_steps=9000
    )
    return 1800 / float(np.median([run_job(EgrPlant(), job).wall_s for _ in range(21)]))


def gains(runs: list[Path], cycle: str, temperature_c: float, pressure_kpa: float) -> str:
    ambient = {"plant.parameters.ambient": {"temperature_c": temperature_c, "pressure_kpa": pressure_kpa}}
    results = [xilrl.evaluate(run, cycle=cycle, overrides=ambient) for run in runs]
    assert all(result.compares for result in results)
    return spread((percent(one.agent.mean_return, one.reference.mean_return) for one in results), "+.1f")


if __name__ == "__main__":
    runs = [study_folder("egr") / f"seed-{seed}" for seed in SEEDS]
    costs = np.array([train_cold(run, seed) for seed, run in zip(SEEDS, runs, strict=True)]).T
    print_table(["Seconds", "Master, MB", "Minion, MB"], [[spread(column, ".0f") for column in costs]])
    print(f"Plant and policy run at {times_real_time(runs[0]):,.0f} times real time.\n")
    unseen = [xilrl.status(run).progress.unseen.as_dict() for run in runs]
    on_wltc = [xilrl.evaluate(run).as_dict() for run in runs]
    rows = [
        [name, *(spread((percent(r["agent"][m], r["reference"][m]) for r in results), "+.1f") for m in METRICS)]
        for name, results in (("WLTC", on_wltc), ("New scenarios", unseen))
    ]
    print_table(["Against the reference, %", *METRICS], rows)
    cycles = [*CYCLES, *sys.argv[2:]]
    rows = [[Path(cycle).stem, *(gains(runs, cycle, *ambient) for ambient in AMBIENTS.values())] for cycle in cycles]
    print_table(["Return against the reference, %", *AMBIENTS], rows)
    wltc = [result["agent"] for result in on_wltc]
    print("Reference on the WLTC:", on_wltc[0]["reference"])
    print("Agent's return:", spread(agent["return"] for agent in wltc))
    print("Soot against the curve, %:", spread(percent(a["soot_g"], soot_on_the_curve(a["nox_g"])) for a in wltc))
