"""One ASAM XIL capture of all signals in use, so that a single call brings them, all from the same step."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import numpy as np

from xilrl.errors import XilrlError
from xilrl.minion.rigs.drivers.xil_values import unpack
from xilrl.minion.rigs.rig import LinkError, Reading
from xilrl.protocol.record import Floats

_LONGEST_BACKLOG_S = 5.0
"""After a longer pause, the server's buffer may have run over, and nobody wants what it holds."""


class Capture:
    """It raises what .NET raises."""

    def __init__(self, bench: Any, port: Any, task: str | None) -> None:
        periods = {str(info.Name): float(info.Period) for info in port.TaskInfos}
        if task is None and len(periods) == 1:
            (task,) = periods
        if task is None or task not in periods:
            raise XilrlError(f"connection.task must name the task that takes the samples, one of: {', '.join(periods)}")
        self._bench, self._port, self._task, self._patience_s = bench, port, task, 3 * periods[task] + 2
        self._wanted: dict[str, None] = {}
        self._columns: dict[str, int] = {}
        self._capture: Any = None
        self._newest: Floats = np.empty(0)
        self._fetched = self._arrived = -np.inf
        self._kept: list[Floats] | None = None

    def add(self, paths: Iterable[str]) -> None:
        """They are captured from the next start on."""
        self._wanted |= dict.fromkeys(paths)

    def offers(self, path: str) -> bool:
        """A recording must not be broken off for another variable."""
        return self._kept is None or path in self._columns

    def newest(self, paths: Sequence[str]) -> Reading:
        self.add(paths)
        outdated = time.perf_counter() - self._fetched > _LONGEST_BACKLOG_S or not self._columns.keys() >= set(paths)
        if outdated and self._kept is None:
            self.start()
        else:
            self._fetch()
        return Reading(self._newest[[self._columns[path] for path in paths]], self._fetched - self._arrived)

    @contextmanager
    def keeping(self) -> Iterator[None]:
        self._kept = []
        try:
            yield
        finally:
            self._kept = None

    def kept(self, paths: Sequence[str]) -> Floats:
        """The samples that have been fetched since the last call, a row each."""
        assert self._kept is not None
        samples, self._kept = np.vstack([np.empty((0, len(self._columns))), *self._kept]), []
        return samples[:, [self._columns[path] for path in paths]]

    def close(self) -> None:
        capture, self._capture, self._columns = self._capture, None, {}
        if capture is not None:
            with suppress(Exception):
                capture.Stop()
            with suppress(Exception):
                capture.Dispose()

    def start(self) -> None:
        """Anew, which also frees what the server has kept of the last capture. Returns with the first sample."""
        self.close()
        self._capture = self._port.CreateCapture(self._task)
        self._capture.Variables = import_module("System").Array[str](list(self._wanted))
        self._capture.Start(self._bench.CapturingFactory.CreateCaptureResultMemoryWriter())
        self._columns = {path: column for column, path in enumerate(self._wanted)}
        self._arrived = time.perf_counter()
        while not self._fetch():
            time.sleep(0.002)

    def _fetch(self) -> bool:
        result = self._capture.Fetch(False)  # False: without waiting for the capture's end.
        self._fetched = time.perf_counter()
        if result is not None and len(groups := result.SignalGroupNames):
            group = groups[0]
            samples = np.column_stack([unpack(result.ExtractSignalValue(group, p).FcnValues) for p in self._columns])
            if len(samples):
                self._newest, self._arrived = samples[-1], self._fetched
                if self._kept is not None:
                    self._kept.append(samples)
                return True
        if self._fetched - self._arrived > self._patience_s:
            raise LinkError(f"the task '{self._task}' delivers no samples: check that the simulation runs")
        return False
