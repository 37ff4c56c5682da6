"""An episode while it is being recorded, and the checks that every one of its samples has to pass."""

import numpy as np
from numpy.typing import NDArray

from xilrl.deploy.watchdog import Control
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.minion.rigs.wiring import InterruptionError, Sample
from xilrl.policies.controller import Decisions
from xilrl.protocol.episode import Ending
from xilrl.protocol.record import Floats


class TripError(Exception):
    """The controller has led the plant where it must not be. The episode is a failure."""


class Take:
    """Only the first `rows` samples, and the decisions between them, may be learned from."""

    def __init__(self, file: RigFile, decisions: Decisions) -> None:
        self.decisions, self.steps = decisions, len(decisions.applied)
        self.signals = np.zeros((self.steps + 1, len(file.sensors)))
        self.rows = 0
        self.ending: Ending = "truncated"
        self.cause = ""
        self.code = 0
        self.metrics: dict[str, float] = {}
        self.lateness_s: list[float] = []
        self.sample_age_s: list[float] = []
        self._labels, sensors = list(file.sensors), list(file.sensors.values())
        self._low, self._high = np.array([(sensor.low, sensor.high) for sensor in sensors]).T
        # A missing limit becomes NaN, which no value is beyond.
        self._below, self._above = np.array([(sensor.trip_below, sensor.trip_above) for sensor in sensors], float).T
        self._frozen_after = np.array([sensor.frozen_after or np.inf for sensor in sensors])
        self._repeats = np.zeros(len(sensors), np.int64)

    def add(self, samples: Floats) -> None:
        """Keep `samples`, a row each, up to the first that is damaged or outside the envelope, and raise there."""
        if not len(samples):
            return
        first = self.rows
        self.signals[first : first + len(samples)] = samples
        repeats = self._count_repeats(samples)
        implausible = ~((self._low <= samples) & (samples <= self._high))
        frozen, outside = repeats >= self._frozen_after, (samples < self._below) | (samples > self._above)
        found = (implausible | frozen | outside).any(axis=1)
        row = int(found.argmax()) if found.any() else len(samples) - 1
        if implausible[row].any():
            self.rows, self._repeats = first + row, repeats[row - 1] if row else self._repeats
            column = implausible[row].argmax()
            raise InterruptionError(f"{self._labels[column]} read {samples[row, column]:g}, which is implausible")
        self.rows, self._repeats = first + row + 1, repeats[row]
        if frozen[row].any():
            raise InterruptionError(f"{self._labels[frozen[row].argmax()]} is frozen")
        if outside[row].any():
            column = outside[row].argmax()
            raise TripError(f"{self._labels[column]} left its envelope at {samples[row, column]:g}")

    def heed_code(self, sample: Sample) -> None:
        if sample.code:
            raise TripError(f"the ECU set trouble code {sample.code:#06x}")

    def end(self, reason: Exception) -> None:
        self.cause = str(reason)
        self.ending = "failed" if isinstance(reason, TripError) and self.rows > 1 else "interrupted"
        if self.ending == "interrupted":  # Repeats at the end may be a frozen sensor that was not yet found out.
            self.rows -= int(self._repeats[np.isfinite(self._frozen_after)].max(initial=0))

    def _count_repeats(self, samples: Floats) -> NDArray[np.int64]:
        """For each sample and signal, how often in a row it has repeated its value."""
        before = self.signals[self.rows - 1] if self.rows else np.full(samples.shape[1], np.nan)
        changed = samples != np.vstack([before, samples[:-1]])
        rows = np.arange(len(samples))[:, None]
        repeats: NDArray[np.int64] = rows - np.maximum.accumulate(np.where(changed, rows, -1 - self._repeats))
        return repeats


def require_control(sample: Sample) -> None:
    """Raise unless our actions have been applied up to `sample`, or up to its trouble code."""
    if sample.control != Control.ENGAGED and not (sample.control == Control.VETOED and sample.code):
        reasons = {Control.TIMED_OUT.value: "its watchdog timed out", Control.VETOED.value: "it vetoed ours"}
        raise InterruptionError(f"the rig's controller took over: {reasons.get(sample.control, 'no reason given')}")
