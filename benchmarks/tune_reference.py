"""Search the reference EGR controller's calibration for the best WLTC return, then sweep its set point."""

from collections.abc import Callable

from scipy.optimize import differential_evolution, minimize

from xilrl.minion.rollout import run_job
from xilrl.plants.cycles.library import load_cycle
from xilrl.plants.egr.plant import EgrPlant
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job, Scenario

RANGES = {
    "nox_set_point_g_per_kg": (1, 20),
    "set_point_load_exponent": (0, 6),
    "set_point_speed_exponent": (-1, 2),
    "lowest_lambda": (1.1, 2.2),
    "feed_forward_gain": (0.4, 1.5),
    "least_drop_kpa": (1, 30),
    "oxygen_gain": (0, 15),
    "oxygen_integral_gain_per_s": (0, 8),
    "overrun_valve_percent": (0, 70),
}


def drive_wltc(**calibration: float) -> Episode:
    wltc = load_cycle("wltc3b")
    job = Job(id="tuning", policy=None, scenario=Scenario(drive=wltc), max_steps=wltc.steps(0.2))
    return run_job(EgrPlant(reference=calibration), job)


def cost(episode: Episode) -> float:
    return float(episode.terms.sum(axis=0) @ [term.weight for term in EgrPlant.signature.rewards])


def cost_of(values: list[float]) -> float:
    episode = drive_wltc(**{name: float(value) for name, value in zip(RANGES, values, strict=True)})
    return cost(episode) if episode.complete else 1e6


def search(cost_of: Callable[[list[float]], float], ranges: dict = RANGES) -> tuple[dict[str, float], float, int]:
    """The best calibration, its cost, and how many drives it took."""
    bounds, default = list(ranges.values()), [getattr(EgrPlant().parameters.reference, name) for name in RANGES]
    wide = differential_evolution(cost_of, bounds, x0=default, popsize=5, maxiter=30, tol=0, rng=0, polish=False)
    found = minimize(cost_of, wide.x, method="Nelder-Mead", bounds=bounds, options={"maxfev": 1000, "adaptive": True})
    best = {name: round(float(value), 2) for name, value in zip(RANGES, found.x, strict=True)}
    return best, found.fun, wide.nfev + found.nfev


if __name__ == "__main__":
    best, lowest, drives = search(cost_of)
    print(f"{drives} drives. Best: {best}")
    print(f"Its return: {-lowest:.3f}. The default's: {-cost(drive_wltc()):.3f}")
    print("| Set point, g/kg | NOx, g | Soot, g | Return |\n|---|---|---|---|")
    for factor in (0.4, 0.6, 0.8, 1, 1.25, 1.6, 2.5):
        set_point = EgrPlant().parameters.reference.nox_set_point_g_per_kg * factor
        episode = drive_wltc(nox_set_point_g_per_kg=set_point)
        nox, soot = episode.metrics["nox_g"], episode.metrics["soot_g"]
        print(f"| {set_point:.1f} | {nox:.2f} | {soot:.3f} | {-cost(episode):.2f} |")
