"""Reward terms and metrics, computed from the values that are read after each step."""

from collections.abc import Callable, Sequence

from xilrl.plants.fmu.description import Form, Formula, MetricEntry

Compute = Callable[[Sequence[float]], float]

_FORMS: dict[Form, Callable[[float], float]] = {
    "value": float,
    "absolute": abs,
    "square": lambda x: x * x,
    "positive": lambda x: max(x, 0.0),
    "negative": lambda x: max(-x, 0.0),
}


def compile_formula(formula: Formula, first: int, second: int | None) -> Compute:
    """`first` and `second` are where the formula's variables stand among the values."""
    form, scale = _FORMS[formula.form], formula.scale
    if second is None:
        offset = float(formula.minus)
        return lambda values: scale * form(values[first] - offset)
    return lambda values: scale * form(values[first] - values[second])


class Total:
    """One metric over one episode."""

    def __init__(self, entry: MetricEntry, compute: Compute, start: Sequence[float], step_s: float) -> None:
        self.name = entry.name
        self._kind, self._compute, self._step_s = entry.total, compute, step_s
        self._last = self._min = self._max = compute(start)
        self._sum, self._steps = 0.0, 0

    def add(self, values: Sequence[float]) -> None:
        self._last = value = self._compute(values)
        self._sum += value
        self._steps += 1
        if value < self._min:
            self._min = value
        elif value > self._max:
            self._max = value

    @property
    def value(self) -> float:
        mean = self._sum / self._steps if self._steps else self._last
        totals = {"last": self._last, "min": self._min, "max": self._max, "mean": mean}
        return self._sum * self._step_s if self._kind == "integral" else totals[self._kind]
