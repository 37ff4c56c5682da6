"""PPO against DDPG with the paper's settings and its Table III: `python -m benchmarks.egr_algorithms [FOLDER]`."""

import numpy as np

import xilrl
from benchmarks.study import SEEDS, first_where, percent, print_table, spread, study_folder, trained, validations

METRICS = ("nox_g", "soot_g", "boost_error_kpa", "speed_error_kmh")


def row(preset: str) -> list[str]:
    runs = [trained(preset, study_folder("egr-algorithms") / f"{preset}-{seed}", seed) for seed in SEEDS]
    curves = [validations(run, "cycle", "validation_return") for run in runs]
    best = np.array([returns.max() for _, returns in curves])
    shared = set.intersection(*(set(cycles) for cycles, _ in curves))
    across_seeds = np.ptp([returns[np.isin(cycles, list(shared))] for cycles, returns in curves], axis=0)
    converged = [
        first_where(returns >= returns.max() - 0.05 * abs(returns.max()), cycles) for cycles, returns in curves
    ]
    progress = xilrl.status(runs[best.argmax()]).progress
    changes = [percent(progress.best.metrics[name], progress.reference.metrics[name]) for name in METRICS]
    statistics = (best.std(ddof=1), across_seeds.mean(), np.mean(converged), best.max())
    return [preset, spread(best), *(f"{value:.2f}" for value in statistics), *(f"{value:+.1f}" for value in changes)]


if __name__ == "__main__":
    header = ["Preset", "Best return", "Its std. dev.", "Mean range", "Cycles to converge", "Max. return", *METRICS]
    print_table(header, [row("egr-paper-ddpg"), row("egr-paper-ppo")])
