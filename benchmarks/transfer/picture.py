"""The study's picture: the arms over rig hours, and the NOx weight's effect."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from benchmarks.transfer.trial import Outcome


def draw(
    path: Path, gap: str, target: float, arms: dict[str, list[Outcome]], sweep: dict[float, list[Outcome]]
) -> None:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    hours, trade_off = figure.subplots(1, 2, width_ratios=(3, 2))
    for number, (name, outcomes) in enumerate(arms.items()):
        for seed, outcome in enumerate(outcomes):
            points = np.array([(row["hours"], row["return"]) for row in outcome.validations]).reshape(-1, 2).T
            style = "o" if points.shape[1] == 1 else "-"
            hours.plot(*points, style, color=f"C{number}", lw=1, alpha=0.8, label=None if seed else name)
    hours.axhline(target, color="black", linestyle="--", lw=1, label="Target")
    hours.set(xscale="log", xlim=(2, 300), ylim=(2 * target, 0.88 * target), xlabel="Rig hours", ylabel="WLTC return")
    hours.xaxis.set_major_formatter(ScalarFormatter())
    hours.set_title(f"Five seeds of each arm, on the gap '{gap}'")
    hours.legend(loc="lower right", fontsize="small")

    for number, (weight, outcomes) in enumerate(sorted(sweep.items())):
        emissions = np.array([(o.best.metrics["nox_g"], o.best.metrics["soot_g"]) for o in outcomes]).T
        trade_off.plot(*emissions, "osD^v"[number], color=str(0.75 - 0.17 * number), label=f"{weight:g}")
    ecu = outcomes[0].reference.metrics
    trade_off.plot(ecu["nox_g"], ecu["soot_g"], "*", color="C3", markersize=14, label="Series ECU")
    trade_off.axvline(ecu["nox_g"], color="C3", lw=0.6)
    trade_off.axhline(ecu["soot_g"], color="C3", lw=0.6)
    trade_off.set(xlabel="NOx, g", ylabel="Soot, g", title="The NOx weight")
    trade_off.legend(fontsize="small", loc="lower left")
    figure.savefig(path, dpi=100)
