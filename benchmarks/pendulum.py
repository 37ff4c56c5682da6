"""Steps until the pendulum's validation return passes -200: `python -m benchmarks.pendulum [FOLDER]`."""

from benchmarks.study import SEEDS, first_where, print_table, spread, study_folder, trained, validations

BUDGETS = {"ppo": 60_000, "ddpg": 3400, "td3": 3400}


def row(name: str) -> list[str]:
    overrides = {"algorithm.name": name, "validation.every": 1, "stop.steps": BUDGETS[name]}
    runs = [trained("pendulum", study_folder("pendulum") / f"{name}-{seed}", seed, **overrides) for seed in SEEDS]
    curves = [validations(run, "steps", "validation_return") for run in runs]
    passed = spread((first_where(returns > -200, steps) for steps, returns in curves), ",.0f")
    return [name, passed, f"{BUDGETS[name]:,}", spread((returns[-1] for _, returns in curves), ".0f")]


if __name__ == "__main__":
    print_table(["Algorithm", "Steps to -200", "Steps run", "Final return"], [row(name) for name in BUDGETS])
