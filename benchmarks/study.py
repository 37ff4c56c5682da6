"""What the learning studies share: five seeds, runs that are kept, and figures as median and range."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median

import numpy as np

import xilrl
from xilrl.runs.metrics import read_rows

SEEDS = range(5)


def study_folder(name: str) -> Path:
    """The first argument, or runs/NAME. A study that is started again goes on with what it finds there."""
    return Path(sys.argv[1] if len(sys.argv) > 1 else f"runs/{name}")


def trained(config: str, run: Path, seed: int, parent: Path | None = None, **overrides: object) -> Path:
    if not run.exists():
        xilrl.train(config, run, overrides={"seed": seed, **overrides}, parent=parent, minions=1)
    elif xilrl.status(run).state != "finished":
        xilrl.resume(run)
    return run


def validations(run: Path, *names: str) -> list[np.ndarray]:
    """Columns of metrics.csv, in the cycles with a complete validation."""
    rows = [row for row in read_rows(run / "metrics.csv") if row["validation_return"]]
    return [np.array([float(row[name]) for row in rows]) for name in names]


def first_where(reached: np.ndarray, values: np.ndarray) -> float:
    return float(values[reached][0]) if reached.any() else np.inf


def percent(value: float, base: float) -> float:
    return (value - base) / abs(base) * 100


def spread(values: Iterable[float], form: str = ".2f") -> str:
    values = list(values)
    text = f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})"
    return text.replace("inf", "never")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
