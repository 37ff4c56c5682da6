"""Calibrate the virtual rig's series EGR controller as the MiL reference was: with the same search and budget.

It is tuned on the default gap and for the reward of the transfer paper's HiL stage.
"""

import numpy as np

from benchmarks.tune_reference import RANGES, search
from xilrl.plants.cycles.library import load_cycle
from xilrl.plants.egr.gap import SERIES_EGR, DieselGap
from xilrl.plants.egr.parameters import Reference
from xilrl.plants.egr.rig import DieselRig
from xilrl.protocol.job import Scenario

# Within the MiL ranges, the best calibration lies at the end of these two.
WIDER = {"nox_set_point_g_per_kg": (0.2, 20), "set_point_speed_exponent": (-1, 4)}
WEIGHTS = np.array([0.38, 1.42, 0.00016])  # Of NOx, soot and boost


def drive_wltc(calibration: Reference) -> tuple[float, dict[str, float]]:
    """The cost and the metrics. A trouble code disqualifies."""
    wltc = load_cycle("wltc3b")
    diesel, terms = DieselRig(DieselGap(series_egr=calibration)), np.zeros(3)
    diesel.reset(Scenario(drive=wltc))
    for _ in range(wltc.steps(0.2)):
        if (step := diesel.step_by_itself()).ending:
            return 1e6, diesel.metrics()
        terms += step.rewards
    return float(terms @ WEIGHTS), diesel.metrics()


def cost_of(values: list[float]) -> float:
    return drive_wltc(Reference(**{name: float(value) for name, value in zip(RANGES, values, strict=True)}))[0]


if __name__ == "__main__":
    best, _, drives = search(cost_of, RANGES | WIDER)
    print(f"{drives} drives. Best: {best}\n| Calibration | Return | NOx, g | Soot, g |\n|---|---|---|---|")
    for name, calibration in (("MiL reference's", Reference()), ("Frozen", SERIES_EGR), ("Found", Reference(**best))):
        cost, metrics = drive_wltc(calibration)
        print(f"| {name} | {-cost:.2f} | {metrics['nox_g']:.2f} | {metrics['soot_g']:.3f} |")
