"""Injecting a gap file's faults. Each strikes once."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from xilrl.plants.gap import Fault
from xilrl.protocol.record import Floats32
from xilrl.protocol.signature import Signature


class Faults:
    def __init__(self, faults: Sequence[Fault], signature: Signature, tick_s: float, note: Callable[..., None]) -> None:
        self.resets = 0
        self._pending, self._tick_s, self._note = list(faults), tick_s, note
        self._columns = {None: 0} | {signal.name: column for column, signal in enumerate(signature.measured)}
        self._active: list[tuple[Fault, int]] = []
        self._last = np.zeros(len(signature.measured), np.float32)
        self._weights: NDArray[np.uint32] | None = None

    def strike(self, drive_ticks: int, ticks: int) -> int:
        """Begin the faults that are due in a drive. Returns the trouble code of one, or 0."""
        due = [
            fault
            for fault in self._pending
            if fault.kind != "corrupt_weights"
            and fault.reset == self.resets
            and drive_ticks >= round(fault.at_s / self._tick_s)
        ]
        self._begin(due, ticks)
        return next((fault.code for fault in due if fault.kind == "trouble_code"), 0)

    def over(self, ticks: int) -> bool:
        return not self._pending and all(end <= ticks for _, end in self._active)

    def silent(self, ticks: int) -> bool:
        return bool(self.lasting("silent_bus", ticks))

    def spoil(self, measured: Floats32, ticks: int) -> None:
        for fault in self.lasting("frozen_sensor", ticks):
            measured[self._columns[fault.signal]] = self._last[self._columns[fault.signal]]
        self._last = measured.copy()
        for fault in self.lasting("nan", ticks):
            measured[self._columns[fault.signal]] = np.nan

    def corrupt(self, calibration: NDArray[np.uint32], ticks: int) -> None:
        """Flip a bit in the weights that have just been written."""
        same_build = self._weights is not None and len(self._weights) == len(calibration)
        if same_build and len(changed := np.flatnonzero(calibration != self._weights)):
            self._begin([f for f in self._pending if f.kind == "corrupt_weights" and f.reset == self.resets + 1], ticks)
            if self.lasting("corrupt_weights", ticks):
                calibration[changed[0]] ^= 1 << 30
        self._weights = calibration.copy()

    def _begin(self, faults: Sequence[Fault], ticks: int) -> None:
        for fault in faults:
            self._pending.remove(fault)
            self._active.append((fault, ticks + round(fault.duration_s / self._tick_s)))
            self._note("fault", kind=fault.kind)

    def lasting(self, kind: str, ticks: int) -> list[Fault]:
        return [fault for fault, end in self._active if fault.kind == kind and ticks < end]
