"""What a run has found out about its requirements, from its metrics."""

import math
from typing import NamedTuple

import numpy as np

from xilrl.learning.compliance import Compliance
from xilrl.runs.checkpoint import Checkpoint, Progress
from xilrl.runs.folder import Run
from xilrl.runs.history import History
from xilrl.runs.metrics import REACHED, read_columns

_MOST_POINTS = 6


class Point(NamedTuple):
    cycle: int
    reached: list[float | None]
    """For each requirement."""
    mean_return: float


def misses_of(run: Run, checkpoint: Checkpoint) -> list[Compliance]:
    """The best checkpoint has also been on new scenarios, of which only the last one knows."""
    progress = History(run).find("last").progress if run.config().require else checkpoint.progress
    if progress.best_cycle == checkpoint.progress.cycle:
        return progress.misses
    return checkpoint.validation.misses if checkpoint.validation else []


def trade_off(run: Run, progress: Progress) -> list[Point]:
    """The best checkpoint, and a few of the validations that no other beats in every required figure and the return."""
    columns, requirements = read_columns(run.metrics_file, progress.cycle), run.config().requirements
    cycles = columns.get("cycle", [])
    figures = [columns.get(f"{REACHED}{one}", [None] * len(cycles)) for one in requirements]
    rows = zip(cycles, columns.get("validation_return", []), *figures, strict=True)
    points = [Point(int(cycle or 0), reached, result) for cycle, result, *reached in rows if result is not None]
    signs = [one.sign for one in requirements] + [-1]
    costs = np.array([[*point.reached, point.mean_return] for point in points], float).reshape(-1, len(signs)) * signs
    costs[np.isnan(costs)] = math.inf
    front = [n for n, own in enumerate(costs) if not ((costs <= own).all(axis=1) & (costs < own).any(axis=1)).any()]
    front.sort(key=lambda n: tuple(costs[n]))
    chosen = {front[round(place)] for place in np.linspace(0, len(front) - 1, min(len(front), _MOST_POINTS))}
    chosen |= {n for n, point in enumerate(points) if point.cycle == progress.best_cycle}
    return [points[n] for n in sorted(chosen, key=lambda n: tuple(costs[n]))]


def weights_at(run: Run, progress: Progress) -> dict[str, float]:
    """Those with which the best checkpoint was last trained, by required term."""
    columns = read_columns(run.metrics_file, progress.best_cycle or 0)
    last = {name: values[-1] for name, values in columns.items() if name.startswith("weight_")}
    return {name.removeprefix("weight_"): weight for name, weight in last.items() if weight is not None}
