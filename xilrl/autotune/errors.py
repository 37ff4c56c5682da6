"""Finding a plant's control errors: the differences whose size its costs follow.

Few plants say which signal is to follow which, and a fixed set point is often no signal at all.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature

_MOST_SIGNALS, _LEAST_ROWS, _MOST_ROWS = 48, 50, 3000
_SHORTLIST = 6
_CLEAR_SHARE, _LARGE_SHARE, _LEAST_SHARE = 0.3, 0.1, 0.002
"""An error explains a clear share of what others left of a cost's variance, or a large one of all, and not nothing."""
_MOST_LEFT = 0.6  # Of a cost's variance. If errors leave more, it is about something else.
_JUMP = 5  # Times a signal's mean change.


class ControlError(NamedTuple):
    """`target - signal`, where the target is another observation or a number."""

    signal: int
    target: int | float
    squared: bool = False
    """Whether its cost is more like its square than like its size."""

    def values(self, observed: Floats) -> Floats:
        return (observed[:, self.target] if isinstance(self.target, int) else self.target) - observed[:, self.signal]


class Steps(NamedTuple):
    """A row for each step."""

    before: Floats
    after: Floats
    """All observations, before the step and after it."""
    actions: Floats
    costs: Floats
    """The weighted reward terms, with costs positive."""


def find_errors(
    signature: Signature, steps: Steps, responding: Sequence[int], given: Sequence[int]
) -> list[ControlError]:
    """`responding` are the observations that the actions move. Those in `given` may be set points."""
    if len(steps.costs) < _LEAST_ROWS:
        return []
    given = list(given[:_MOST_SIGNALS])
    # Where a set point jumps, plants differ in which of its values the step's cost is of.
    changes = np.abs(steps.after - steps.before)[:, given]
    rows = np.flatnonzero((changes <= _JUMP * changes.mean(axis=0)).all(axis=1))
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    if len(rows) < _LEAST_ROWS:
        return []
    observed, actions = steps.after[rows], steps.actions[rows]
    candidates = list(_candidates(signature, observed, responding[:_MOST_SIGNALS], given))
    found: dict[int, ControlError] = {}
    for cost in steps.costs[rows].T:
        for error in _explaining(cost, candidates, observed, actions):
            found.setdefault(error.signal, error)
    return list(found.values())


def _candidates(
    signature: Signature, observed: Floats, responding: Sequence[int], given: Sequence[int]
) -> Iterator[ControlError]:
    signals = signature.observations
    declared = {frozenset(s.derived.of) for s in signals if s.derived and s.derived.operation == "difference"}
    for index in responding:
        signal = signals[index]
        if signal.derived and signal.derived.operation != "difference":
            continue
        yield ControlError(index, 0.0)
        if not signal.derived:
            yield from (ControlError(index, float(at)) for at in np.quantile(observed[:, index], [0.2, 0.5, 0.8]))
            for other in given:
                alike = other != index and signals[other].unit == signal.unit
                if alike and {signal.name, signals[other].name} not in declared:
                    yield ControlError(index, other)


def _explaining(
    cost: Floats, candidates: Sequence[ControlError], observed: Floats, actions: Floats
) -> list[ControlError]:
    """Forward selection. The actions come first, or a cost on effort would be laid to a signal that echoes them."""
    if not candidates or not np.ptp(cost):
        return []
    known = np.column_stack([np.ones(len(cost)), *map(_shapes, actions.T)])
    sizes = np.abs([error.values(observed) for error in candidates])
    sizes = (sizes - sizes.mean(axis=1, keepdims=True)) / np.maximum(sizes.std(axis=1, keepdims=True), 1e-300)
    errors: list[ControlError] = []
    at_first = _residual(known, cost).var()
    while (left := _residual(known, cost)).var() > _LEAST_SHARE * cost.var():
        ranked = (candidates[number] for number in np.argsort(-(sizes @ left), kind="stable"))
        shortlist = [error for error in ranked if all(error.signal != one.signal for one in errors)][:_SHORTLIST]
        fits = [_refined(error, known, cost, observed) for error in shortlist]
        fits = [(unexplained, error) for unexplained, error in fits if _is_valley(error.values(observed), known, cost)]
        unexplained, error = min(fits, key=lambda fit: fit[0], default=(np.inf, candidates[0]))
        if (gain := left.var() - unexplained) < min(_CLEAR_SHARE * left.var(), _LARGE_SHARE * cost.var()) or not gain:
            break
        shapes = _shapes(error.values(observed))
        absolute, squared = _unexplained(shapes, known, cost)
        errors.append(error._replace(squared=squared < absolute))
        known = np.column_stack([known, shapes])
    return errors if left.var() < _MOST_LEFT * at_first else []


def _refined(error: ControlError, known: Floats, cost: Floats, observed: Floats) -> tuple[float, ControlError]:
    """The variance that it leaves. A fixed set point becomes the roundest number that fits about as well as any."""

    def unexplained(target: int | float) -> float:
        return min(_unexplained(_shapes(error._replace(target=target).values(observed)), known, cost))

    if isinstance(error.target, int) or error.target == 0:
        return unexplained(error.target), error
    best, width = error.target, float(observed[:, error.signal].std())
    for _ in range(9):
        best, width = min((best - width, best, best + width), key=unexplained), width / 2
    enough, first = 1.05 * unexplained(best), -int(np.ceil(np.log10(abs(best) or 1.0)))
    rounded = (0.0, *(float(round(best, digits)) for digits in range(first, first + 9)))
    target = next((number for number in rounded if unexplained(number) <= enough), best)
    return unexplained(target), error._replace(target=target)


def _is_valley(values: Floats, known: Floats, cost: Floats) -> bool:
    """Whether the cost rises to both sides. The cost of passing a limit has only one."""
    sides = np.column_stack([values.clip(min=0), (-values).clip(min=0)])
    if (sides > 0).mean(axis=0).min() < 0.02:
        return False
    slopes = np.linalg.lstsq(np.column_stack([known, values > 0, sides / values.std()]), cost)[0][-2:]
    return bool(slopes.min() > 0.1 * slopes.max() > 0)


def _shapes(values: Floats) -> Floats:
    """Of an absolute and a squared cost."""
    size = np.abs(values) / (np.abs(values).max() or 1.0)
    return np.column_stack([size, size**2])


def _unexplained(shapes: Floats, known: Floats, cost: Floats) -> list[float]:
    """The variance that each shape leaves alone. Together they would make any parabola, wherever the target lies."""
    return [float(_residual(np.column_stack([known, shape]), cost).var()) for shape in shapes.T]


def _residual(features: Floats, target: Floats) -> Floats:
    return np.asarray(target - features @ np.linalg.lstsq(features, target)[0])
