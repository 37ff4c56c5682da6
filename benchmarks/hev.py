"""Our version of the hybrid paper's Table 9, with learning curves: `python -m benchmarks.hev [FOLDER]`."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import xilrl
from benchmarks.study import SEEDS, first_where, percent, print_table, spread, study_folder, trained
from xilrl.plants.cycles.library import load_cycle
from xilrl.plants.hev.optimum import least_fuel
from xilrl.plants.hev.plant import HevPlant
from xilrl.runs.folder import Run
from xilrl.runs.history import History

FOLDER = study_folder("hev")
CYCLES = ("wltc3b", "udds", "us06", "hwfet", "town", "highway")
GOAL_PERCENT = 2.0
ARMS = {  # The preset, whether it starts from a clone of the A-ECMS, and the cycles between its validations.
    "DDPG": ("hev-paper-ddpg", False, 2),
    "HDDPG": ("hev-paper-hddpg", True, 2),
    "Ours from scratch": ("hev", False, 5),
    "Ours from a clone": ("hev", True, 5),
}


def train(arm: str, seed: int) -> Path:
    preset, pretrained, every = ARMS[arm]
    clone = FOLDER / f"{arm}-clone-{seed}" if pretrained else None
    if clone and not clone.exists():
        xilrl.pretrain(preset, clone, overrides={"seed": seed})
    return trained(preset, FOLDER / f"{arm}-{seed}", seed, clone, **{"checkpoints.every": every})


def learning_curve(run: Path, optimum_l: float) -> np.ndarray:
    """Steps, with those recorded for a clone, and the corrected WLTC fuel in percent above the optimum."""
    history = History(Run.open(run))
    recorded = Run.open(run).config().pretrain.steps if Run.open(run).info().parent else 0
    checkpoints = (history.find(str(cycle)) for cycle in history.cycles)
    points = [(recorded + c.progress.steps, c.validation.metrics["fuel_l"]) for c in checkpoints if c.validation]
    return np.array([(steps, percent(fuel_l, optimum_l)) for steps, fuel_l in points]).T


def plot(curves: dict[str, list[np.ndarray]], reference_percent: float) -> None:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for arm, seeds in curves.items():
        steps, excess = seeds[0][0], np.array([curve[1] for curve in seeds])
        (line,) = axes.plot(steps, np.median(excess, axis=0), label=arm)
        axes.fill_between(steps, excess.min(axis=0), excess.max(axis=0), color=line.get_color(), alpha=0.2, lw=0)
    axes.axhline(GOAL_PERCENT, color="grey", linestyle=":", label=f"{GOAL_PERCENT:g} %")
    axes.axhline(reference_percent, color="black", linestyle="--", label="A-ECMS")
    axes.set(
        xscale="log",
        yscale="log",
        xlabel="Steps, recorded ones included",
        ylabel="Corrected WLTC fuel above the optimum, %",
    )
    axes.set_title("The hybrid: median and range of five seeds")
    figure.legend(loc="outside right upper")
    figure.savefig(FOLDER / "hev-learning.png", dpi=100)


if __name__ == "__main__":
    runs = {arm: [train(arm, seed) for seed in SEEDS] for arm in ARMS}
    optimum = {cycle: least_fuel(HevPlant(), load_cycle(cycle)).fuel_l for cycle in CYCLES}
    ecms = {c: percent(xilrl.simulate("hev", cycle=c).reference.metrics["fuel_l"], optimum[c]) for c in CYCLES}
    metrics = {
        arm: {cycle: [xilrl.evaluate(run, cycle=cycle).agent.metrics for run in seeds] for cycle in CYCLES}
        for arm, seeds in runs.items()
    }
    rows = [
        [f"{cycle}{' (trained on)' * (cycle == 'wltc3b')}", f"{optimum[cycle]:.4f}", f"{ecms[cycle]:.2f}"]
        + [spread((percent(m["fuel_l"], optimum[cycle]) for m in metrics[arm][cycle]), ".1f") for arm in runs]
        for cycle in CYCLES
    ]
    deviations = [max(m["charge_deviation_percent"] for c in CYCLES for m in metrics[arm][c]) for arm in runs]
    rows.append(["Largest charge deviation, points", "", "", *(f"{points:.1f}" for points in deviations)])
    print_table(["Fuel above the optimum, %", "Optimum, l", "A-ECMS", *runs], rows)

    curves = {arm: [learning_curve(run, optimum["wltc3b"]) for run in runs[arm]] for arm in runs}
    rows = [
        [
            arm,
            spread((first_where(excess <= GOAL_PERCENT, steps) for steps, excess in seeds), ",.0f"),
            f"{seeds[0][0, -1]:,.0f}",
            spread((xilrl.status(run).progress.wall_s for run in runs[arm]), ".0f"),
        ]
        for arm, seeds in curves.items()
    ]
    print_table(["", f"Steps to {GOAL_PERCENT:g} % on the WLTC", "Steps run", "Seconds"], rows)
    plot(curves, ecms["wltc3b"])
