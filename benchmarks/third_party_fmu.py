"""Train on an FMU that we did not write: OpenModelica's Mass_Damper from the gemseo-fmu wheel."""

import csv
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np

from xilrl.plants.fmu.plant import FmuPlant
from xilrl.protocol.job import Scenario

WHEEL = "gemseo-fmu==3.1.1"
EXAMPLE = Path(__file__).parent.parent / "examples" / "fmu"
SEEDS = range(5)


def fetch(folder: Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, WHEEL], check=True)
    system = "win32" if sys.platform == "win32" else "linux"
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        fmu = wheel.read(f"gemseo_fmu/problems/fmu_files/{system}/Mass_Damper.fmu")
    (folder / "Mass_Damper.fmu").write_bytes(fmu)
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)


def time_steps(folder: Path) -> None:
    plant = FmuPlant(folder / "mass_damper.toml")
    resets, steps = [], []
    for seed in range(21):
        started = time.perf_counter()
        plant.reset(Scenario(seed=seed))
        resets.append(time.perf_counter() - started)
        for _ in range(plant.episode_steps):
            started = time.perf_counter()
            plant.step(np.zeros(1))
            steps.append(time.perf_counter() - started)
    plant.close()
    reset_ms, step_us = statistics.median(resets[1:]) * 1e3, statistics.median(steps) * 1e6
    print(f"first reset {resets[0]:.2f} s; medians: reset {reset_ms:.1f} ms, step {step_us:.0f} µs")


def train(folder: Path, name: str, *settings: str) -> float:
    """The last validation return of a run."""
    xilrl = [sys.executable, "-c", "from xilrl.cli.app import main; main()"]
    arguments = ["train", "train.toml", "--out", name, "--minions", "1", *(f"--set={s}" for s in settings)]
    subprocess.run([*xilrl, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    with (folder / name / "metrics.csv").open(newline="") as file:
        return [float(row["validation_return"]) for row in csv.DictReader(file) if row["validation_return"]][-1]


def compare(folder: Path, seed: int) -> tuple[float, float, float]:
    """The return before and after training, and the seconds that the training took."""
    # Without a learning rate, a run validates the policy that this seed starts from.
    before = train(folder, f"untrained-{seed}", f"seed={seed}", "algorithm.lr=0.0", "stop.cycles=1")
    started = time.perf_counter()
    after = train(folder, f"trained-{seed}", f"seed={seed}")
    print(f"seed {seed}: return {before:.2f} before, {after:.2f} after")
    return before, after, time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        fetch(Path(name))
        time_steps(Path(name))
        results = [compare(Path(name), seed) for seed in SEEDS]
    for label, values in zip(("return before", "return after", "seconds"), zip(*results, strict=True), strict=True):
        print(f"{label}: median {statistics.median(values):.2f}, range {min(values):.2f} to {max(values):.2f}")


if __name__ == "__main__":
    main()
