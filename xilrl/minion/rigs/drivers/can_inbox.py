"""The newest frame of each CAN message, and when it was on the bus."""

import math
import time
from collections.abc import Callable, Container
from threading import Lock, Thread
from typing import NamedTuple

import can

from xilrl.minion.rigs.drivers.can_stamps import Stamps

_POLL_S = 0.001
_LONGEST_DRAIN = 100_000

Identifier = tuple[int, bool]
"""With whether it is extended."""


class Frame(NamedTuple):
    data: bytes = b""
    since: float = -math.inf
    """On our clock. The frame is no older than this."""


class Inbox:
    def __init__(self, bus: can.BusABC, wanted: Container[Identifier], now: Callable[[], float]) -> None:
        self._bus, self._wanted, self._now = bus, wanted, now
        self._stamps, self._empty = Stamps(), -math.inf
        self._frames: dict[Identifier, Frame] = {}

    def drain(self) -> dict[Identifier, Frame]:
        began = self._now()
        for _ in range(_LONGEST_DRAIN):
            asked = self._now()
            if (frame := self._bus.recv(0)) is None:
                self._empty = asked
                break
            identifier = frame.arbitration_id, frame.is_extended_id
            if identifier in self._wanted and not (frame.is_error_frame or frame.is_remote_frame):
                since = self._stamps.earliest(frame.timestamp or 0.0, self._empty, began, self._now())
                self._frames[identifier] = Frame(bytes(frame.data), since)
        return self._frames


class WatchedBus:
    """A bus whose inbox is drained all the time, so that no frame waits unseen. It raises what python-can raises."""

    def __init__(self, bus: can.BusABC, wanted: Container[Identifier]) -> None:
        self._bus, self._inbox = bus, Inbox(bus, wanted, time.perf_counter)
        self._lock, self._open = Lock(), True
        self._failure: Exception | None = None
        self._poll()
        self._watcher = Thread(target=self._watch, name="CAN inbox", daemon=True)
        self._watcher.start()

    def newest(self) -> dict[Identifier, Frame]:
        with self._lock:
            if self._failure:
                raise self._failure
            return dict(self._inbox.drain())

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
