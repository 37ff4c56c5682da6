"""What the suite's plants have in common: an episode of holds, the reference's gains, and the totals for scoring."""

from abc import abstractmethod
from itertools import pairwise
from typing import ClassVar

import numpy as np

from xilrl import Plant

SETTLED_SHARE = 0.25  # The last part of a hold, over which the offset is taken.


class ControlTask(Plant):
    """Each hold begins with a new set point, a new disturbance or both. The first one begins with both."""

    holds: int
    noise: float
    """The standard deviation of the controlled variables' sensors, in `error_unit`."""
    error_unit: str
    gains: ClassVar[dict[str, float]]
    """As `benchmarks.suite.tuning` found them."""

    def __init__(self, **gains: float) -> None:
        if unknown := gains.keys() - self.gains.keys():
            raise ValueError(f"the reference has no gain called {', '.join(sorted(unknown))}")
        self.gains = self.gains | gains

    @abstractmethod
    def draw_set_point(self) -> None: ...

    @abstractmethod
    def draw_disturbance(self) -> None: ...

    def begin(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        changes = np.arange(1, self.holds) + self.rng.uniform(-0.1, 0.1, self.holds - 1)
        self._changes = [round(change * self.episode_steps / self.holds) for change in changes]
        self._actions, self._errors = [], []
        self.draw_set_point()
        self.draw_disturbance()

    def record(self, action: np.ndarray, *true_errors: float) -> None:
        """End a step, and perhaps a hold."""
        self._actions.append(action)
        self._errors.append(true_errors)
        if len(self._errors) in self._changes:
            event = self.rng.choice(["set point", "disturbance", "both"])
            if event != "disturbance":
                self.draw_set_point()
            if event != "set point":
                self.draw_disturbance()

    def metrics(self) -> dict[str, float]:
        """The offset is averaged over the controlled variables and the holds that came to their end."""
        errors = np.array(self._errors)
        offsets = [
            np.abs(errors[end - round(SETTLED_SHARE * (end - start)) : end].mean(axis=0))
            for start, end in pairwise([0, *self._changes, self.episode_steps])
            if end <= len(errors)
        ]
        ranges = [action.high - action.low for action in self.signature.actions]
        shares = np.reshape(self._actions, (-1, len(ranges))) / ranges
        return {
            "offset": float(np.mean(offsets)) if offsets else np.nan,
            "travel": float(np.abs(np.diff(shares, axis=0)).sum()),
        }
