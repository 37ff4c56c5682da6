"""Taking frames from a CAN adapter at once, each with the time when it was on the bus."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock, Thread

import can

from xilrl.minion.rigs.drivers.can_stamps import Stamps

_POLL_S = 0.001
_LONGEST_DRAIN = 100_000

Hear = Callable[[can.Message, float], None]
"""Takes a frame and a time on our clock. The frame is no older than that."""


class Inbox:
    def __init__(self, bus: can.BusABC, hear: Hear, now: Callable[[], float]) -> None:
        self._bus, self._hear, self._now = bus, hear, now
        self._stamps, self._empty = Stamps(), -math.inf

    def drain(self) -> None:
        began = self._now()
        for _ in range(_LONGEST_DRAIN):
            asked = self._now()
            if (frame := self._bus.recv(0)) is None:
                self._empty = asked
                break
            if frame.is_error_frame:  # Its timestamp may be from another clock.
                self._hear(frame, self._empty)
            else:
                self._hear(frame, self._stamps.earliest(frame.timestamp or 0.0, self._empty, began, self._now()))


class WatchedBus:
    """A bus whose inbox is drained all the time, so that no frame waits unseen. It raises what python-can raises."""

    def __init__(self, bus: can.BusABC, hear: Hear) -> None:
        self._bus, self._inbox = bus, Inbox(bus, hear, time.perf_counter)
        self._lock, self._open = Lock(), True
        self._failure: Exception | None = None
        self._poll()
        self._watcher = Thread(target=self._watch, name="CAN inbox", daemon=True)
        self._watcher.start()

    @contextmanager
    def drained(self) -> Iterator[None]:
        """All frames have been heard, and no further one is during the block."""
        with self._lock:
            if self._failure:
                raise self._failure
            self._inbox.drain()
            yield

    @property
    def state(self) -> can.BusState:
        return self._bus.state

    def send(self, frame: can.Message, timeout_s: float) -> None:
        with self._lock:
            self._bus.send(frame, timeout_s)

    def close(self) -> None:
        self._open = False
        self._watcher.join()
        self._bus.shutdown()

    def _watch(self) -> None:
        while self._open and not self._failure:
            time.sleep(_POLL_S)
            self._poll()

    def _poll(self) -> None:
        with self._lock:
            try:
                self._inbox.drain()
            except Exception as error:  # For the next reader.
                self._failure = error
