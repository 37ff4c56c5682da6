"""Search for the one A-ECMS calibration that comes nearest to the hybrid's optimum on all built-in cycles."""

import numpy as np
from scipy.optimize import differential_evolution

from xilrl.minion.rollout import run_job
from xilrl.plants.cycles.library import BUILT_IN_CYCLES, load_cycle
from xilrl.plants.hev.optimum import least_fuel
from xilrl.plants.hev.plant import HevPlant
from xilrl.plants.hev.signature import BAND_PERCENT, SAMPLE_TIME_S
from xilrl.protocol.drive import Drive
from xilrl.protocol.job import Job, Scenario

RANGES = {
    "discharge_factor": (2.4, 3.4),
    "charge_factor": (2.2, 3.4),
    "set_point_offset_percent": (-4, 4),
    "gain_per_percent": (0, 0.1),
    "integral_gain_per_percent_s": (0, 0.0004),
    "penalty_free_percent": (5, 10),
    "penalty_per_percent": (0, 1),
}
CYCLES = [load_cycle(name) for name in BUILT_IN_CYCLES]
# Slow cruising tempts the controller to empty the battery, and no built-in cycle has much of it.
CRUISES = [Drive(name="cruise", time_s=[0, 600], speed_kmh=[kmh, kmh], grade_percent=[0, 0]) for kmh in (20, 50)]


def drive_all(calibration: dict[str, float], drives: list[Drive]) -> list[dict[str, float]]:
    plant = HevPlant(reference=calibration)
    jobs = [
        Job(id="tuning", policy=None, scenario=Scenario(drive=drive), max_steps=drive.steps(SAMPLE_TIME_S))
        for drive in drives
    ]
    return [run_job(plant, job).metrics for job in jobs]


def cost(calibration: dict[str, float], optima_l: list[float]) -> float:
    """The mean percentage above the optimum, plus one for each point of charge beyond the band."""
    results = drive_all(calibration, CYCLES + CRUISES)
    excess = np.array([metrics["fuel_l"] for metrics in results[: len(CYCLES)]]) / optima_l - 1
    strayed = max(metrics["charge_deviation_percent"] for metrics in results) - BAND_PERCENT
    return float(100 * excess.mean() + max(strayed, 0))


def named(values: list[float]) -> dict[str, float]:
    return {name: float(f"{value:.3g}") for name, value in zip(RANGES, values, strict=True)}


if __name__ == "__main__":
    optima_l = [least_fuel(HevPlant(), drive).fuel_l for drive in CYCLES]
    found = differential_evolution(
        lambda values: cost(named(values), optima_l),
        list(RANGES.values()),
        popsize=8,
        maxiter=60,
        tol=0,
        rng=0,
        polish=False,
    )
    print(f"{found.nfev} calibrations. Best: {named(found.x)}")
    print(f"Above the optimum: {found.fun:.3f} %. The default: {cost({}, optima_l):.3f} %")
    print("| Cycle | Default A-ECMS, l | Optimum, l | Largest charge deviation, points |\n|---|---|---|---|")
    for name, metrics, optimum_l in zip(BUILT_IN_CYCLES, drive_all({}, CYCLES), optima_l, strict=True):
        fuel_l, deviation = metrics["fuel_l"], metrics["charge_deviation_percent"]
        print(f"| {name} | {fuel_l:.4f} | {optimum_l:.4f} | {deviation:.1f} |")
