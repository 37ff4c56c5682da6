"""An episode while it is being recorded, and the checks that every one of its samples has to pass."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from xilrl.errors import XilrlError
from xilrl.minion.rigs.watch import Watch
from xilrl.policies.controller import Decisions
from xilrl.protocol.episode import Ending
from xilrl.protocol.record import Floats


class InterruptionError(XilrlError):
    """A fault outside the task. The episode is cut before it, without a penalty."""


class TripError(Exception):
    """The controller has led the plant where it must not be. The episode is a failure."""


class Take:
    """Only the first `rows` samples, and the decisions between them, may be learned from."""

    def __init__(self, watch: Watch, decisions: Decisions, count: Callable[[int], None] = lambda steps: None) -> None:
        """`count` is told of the steps that are driven, also of those that are not kept."""
        self.decisions, self.steps = decisions, len(decisions.applied)
        self.signals = np.zeros((self.steps + 1, len(watch.labels)))
        self.rows = 0
        self.present: Floats | None = None
        """Where the controller took the actuators to stand before its first step."""
        self.references, self.readbacks = np.full((2, self.steps + 1, decisions.applied.shape[1]), np.nan)
        """At each sample of a rig's own controller, what it asks for and where the actuators stand, if that shows."""
        self.shown: tuple[str, ...] = ()
        """The actions of that controller which could be told from those."""
        self.ending: Ending = "truncated"
        self.cause = ""
        """Why it did not end well."""
        self.code = 0
        self.metrics: dict[str, float] = {}
        self.lateness_s: list[float] = []
        self.sample_age_s: list[float] = []
        self.watch, self._count = watch, count
        self._repeats = np.zeros(len(watch.labels), np.int64)

    def add(self, samples: Floats) -> None:
        """Keep `samples`, a row each, up to the first that is damaged or outside the envelope, and raise there."""
        if not len(samples):
            return
        first, watch = self.rows, self.watch
        self._count(len(samples) - (first == 0))
        self.signals[first : first + len(samples)] = samples
        repeats = self._count_repeats(samples)
        implausible = ~((watch.low <= samples) & (samples <= watch.high))
        frozen, outside = repeats >= watch.frozen_after, (samples < watch.below) | (samples > watch.above)
        if frozen.any():
            frozen &= ~self._resting(samples, repeats)
        found = (implausible | frozen | outside).any(axis=1)
        row = int(found.argmax()) if found.any() else len(samples) - 1
        if implausible[row].any():
            self.rows, self._repeats = first + row, repeats[row - 1] if row else self._repeats
            column = implausible[row].argmax()
            raise InterruptionError(f"{watch.labels[column]} read {samples[row, column]:g}, which is implausible")
        self.rows, self._repeats = first + row + 1, repeats[row]
        if frozen[row].any():
            column = frozen[row].argmax()
            raise InterruptionError(
                f"{watch.labels[column]} is frozen at {samples[row, column]:g}. "
                "If it may stand still like that, set its frozen_after = false"
            )
        if outside[row].any():
            column = outside[row].argmax()
            raise TripError(f"{watch.labels[column]} left its envelope at {samples[row, column]:g}")

    def require_sound(self, sample: Floats) -> None:
        """Raise as `add` would at the first sample, and keep nothing."""
        Take(self.watch, Decisions(*(table[:0] for table in self.decisions))).add(sample[None])

    def heed_code(self, code: int) -> None:
        if code:
            raise TripError(f"the ECU set trouble code {code:#06x}")

    def finish(self, ending: Ending) -> None:
        """The task has ended by itself."""
        if self.rows < 2:
            raise InterruptionError("the task ended before its first step")
        self.ending = ending

    def end(self, reason: Exception) -> None:
        self.cause = str(reason)[-2000:] or "no cause given"
        self.ending = "failed" if isinstance(reason, TripError) and self.rows > 1 else "interrupted"
        if self.ending == "interrupted":  # Repeats at the end may be a frozen sensor that was not yet found out.
            doubtful = np.minimum(self._repeats, self.watch.frozen_after)
            self.rows -= int(doubtful.max(initial=0, where=np.isfinite(self.watch.frozen_after)))

    def keep(self, steps: int) -> None:
        """Drop what was driven beyond `steps`. A failure there stays one, and so does any `cause`."""
        if self.ending != "failed" and self.rows > steps + (self.ending != "interrupted"):
            self.ending = "truncated"
        self.rows = min(self.rows, steps + 1)

    def _resting(self, samples: Floats, repeats: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which signals have run into an end stop, or have stood there from the start."""
        arrived = self.rows + np.arange(len(samples))[:, None] - repeats
        before = np.take_along_axis(self.signals, (arrived - 1).clip(0), axis=0)
        at_a_stop: NDArray[np.bool_] = (samples[:, None] == self.watch.end_stops).any(axis=1)
        return at_a_stop & (np.abs(before - samples) <= self.watch.approach)

    def _count_repeats(self, samples: Floats) -> NDArray[np.int64]:
        """For each sample and signal, how often in a row it has repeated its value."""
        before = self.signals[self.rows - 1] if self.rows else np.full(samples.shape[1], np.nan)
        changed = samples != np.vstack([before, samples[:-1]])
        rows = np.arange(len(samples))[:, None]
        repeats: NDArray[np.int64] = rows - np.maximum.accumulate(np.where(changed, rows, -1 - self._repeats))
        return repeats
