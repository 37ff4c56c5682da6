"""Search each reference's gains for the best return. What this prints is what a plant's `gains` hold.

python -m benchmarks.suite.tuning [--plants ...] [--evaluations N]
"""

import argparse
from contextlib import closing

import numpy as np
from scipy.optimize import minimize

from benchmarks.suite.catalogue import add_plants_option, open_plant
from benchmarks.suite.scoring import on_plant, score
from xilrl import Plant

TRAINING_SEEDS = range(16)
BOUND = np.log(30)  # On either side of the present gains
FIRST_STEP = np.log(1.6)


def tune(plant: Plant, evaluations: int) -> list[str]:
    """Nelder-Mead on the gains' logarithms. It leaves the best gains in the plant, and names those at a bound."""
    start, reference = dict(plant.gains), on_plant(plant)

    def apply(logarithms: np.ndarray) -> None:
        plant.gains = dict(zip(start, (list(start.values()) * np.exp(logarithms)).tolist(), strict=True))

    def cost(logarithms: np.ndarray) -> float:
        apply(logarithms)
        return -score(reference, TRAINING_SEEDS).mean_return

    simplex = np.vstack([np.zeros(len(start)), -FIRST_STEP * np.eye(len(start))])
    options = {"initial_simplex": simplex, "maxfev": evaluations, "xatol": 0.02, "fatol": np.inf}
    best = minimize(cost, simplex[0], method="Nelder-Mead", bounds=[(-BOUND, BOUND)] * len(start), options=options).x
    apply(best)
    return [name for name, logarithm in zip(start, best, strict=True) if abs(logarithm) > 0.95 * BOUND]


def main() -> None:
    parser = argparse.ArgumentParser(description="Search each reference's gains for the best return.")
    add_plants_option(parser)
    parser.add_argument("--evaluations", type=int, default=300)
    arguments = parser.parse_args()
    for name in arguments.plants:
        with closing(open_plant(name)) as plant:
            before = score(on_plant(plant), TRAINING_SEEDS).mean_return
            at_a_bound = tune(plant, arguments.evaluations)
            after = score(on_plant(plant), TRAINING_SEEDS).mean_return
            gains = {gain: float(f"{value:.4g}") for gain, value in plant.gains.items()}
            print(f"{name}: {gains}\n  training return {before:.4g} before, {after:.4g} after")
            print(f"  at a bound: {', '.join(at_a_bound) or 'none'}\n  {score(on_plant(plant))}", flush=True)


if __name__ == "__main__":
    main()
