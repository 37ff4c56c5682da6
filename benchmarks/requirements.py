"""Training to requirements, with no weight given. Started again, this goes on with the runs that it finds in FOLDER.

python -m benchmarks.requirements FOLDER [NUMBER ...]

The suite's plants need the environment of `make suite`.
"""

import sys
from pathlib import Path

import xilrl
from benchmarks.study import SEEDS, percent, print_table, spread, study_folder, trained
from benchmarks.suite.catalogue import config_of

SUITE_STEPS = 150_000
PAPER = ["nox <= 0.923 * reference", "soot <= 0.74 * reference"]
"""The transfer paper's result. As there, this set is trained and scored on the WLTC alone."""
WLTC_ALONE = {"vary": {}, "episodes.generated": 0.0, "validation.varied": 0, "validation.unseen": 0}
SETS = [
    ("egr", ["soot <= 0.8 * reference"]),
    ("egr", ["nox <= 0.75 * reference"]),
    ("pmsm", ["travel <= 0.8 * reference"]),
    ("cstr", ["overheating <= reference", "travel <= 0.8 * reference"]),
    ("four_tank", ["travel <= 0.4 * reference"]),
    ("mass_damper", ["coil_heat <= 0.7 * reference"]),
    ("heat_exchanger", ["travel <= 0.8 * reference", "squared_error <= reference"]),
    ("gas_header", ["travel <= 0.6 * reference"]),
    ("extraction", ["travel <= 0.5 * reference", "error <= reference"]),
    ("dc_motor", ["overcurrent <= 0"]),
    ("egr", PAPER),
    ("mass_damper", ["coil_heat <= 0.3 * reference", "error <= 0.8 * reference"]),  # Meant to be infeasible
]


def run_of(folder: Path, number: int, seed: int) -> Path:
    plant, require = SETS[number - 1]
    config, budget = (plant, {}) if plant == "egr" else (str(config_of(plant)), {"stop.steps": SUITE_STEPS})
    changes = budget | (WLTC_ALONE if require is PAPER else {})
    return trained(config, folder / f"{number}-{plant}-{seed}", seed, require=require, **changes)


def row(number: int, runs: list[Path]) -> list[str]:
    statuses = [xilrl.status(run) for run in runs]
    unseen = [status.progress.headline for status in statuses]
    reached = [[one.reached for one in result.agent.compliance] for result in unseen]
    return [
        SETS[number - 1][0],
        ", ".join(f"`{text}`" for text in SETS[number - 1][1]),
        f"{sum(status.meets_requirements for status in statuses)} of {len(runs)}",
        ", ".join(spread(values, ".3g") for values in zip(*reached, strict=True)),
        spread((percent(one.agent.mean_return, one.reference.mean_return) for one in unseen), "+.1f"),
    ]


if __name__ == "__main__":
    folder, numbers = study_folder("requirements"), [*map(int, sys.argv[2:])] or range(1, len(SETS) + 1)
    runs = {(number, seed): run_of(folder, number, seed) for seed in SEEDS for number in numbers}
    rows = [row(number, [runs[number, seed] for seed in SEEDS]) for number in numbers]
    print_table(["Plant", "Requirements", "Met", "Reached on the new scenarios", "Return, %"], rows)
