"""From the packets of a DAQ list to whole samples, and when the target took them by our clock."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from xilrl.minion.rigs.drivers.xcp_daq import Layout

_LARGEST_DRIFT = 1e-3
_FEWEST_INTERVALS = 5  # Any of them may be long because a sample was lost.


class Sample(NamedTuple):
    content: bytes
    taken: float
    arrived: float


class Samples:
    def __init__(self, layout: Layout, now: Callable[[], float] = time.perf_counter) -> None:
        self._layout, self._now = layout, now
        self._sizes = [sum(piece.size for piece in odt) for odt in layout.odts]
        self._parts: list[bytes] = []
        self._counter, self._bus_s = 0, 0.0
        self._ticks: int | None = None
        self._taken, self._interval_s = -math.inf, math.inf
        self._shortest_s, self._intervals = math.inf, 0
        self.newest = Sample(b"", -math.inf, now())
        self.asked = -math.inf
        """When we sent a request that has been answered. Packets keep their order, so later samples are younger."""

    @property
    def cycle_s(self) -> float:
        """How often the event occurs at best. 0 until that is known."""
        return self._shortest_s if self._intervals >= _FEWEST_INTERVALS else 0.0

    def hear(self, packet: bytes, counter: int, bus_s: float) -> None:
        """On Ethernet, `counter` counts the server's packets. On CAN, `bus_s` is the adapter's timestamp."""
        layout = self._layout
        odt, body = (packet[0] & layout.pid_mask) - layout.first_pid, packet[layout.id_bytes :]
        # If just as many were lost as a sample has, the end of the next would fit the beginning of this one.
        next_sample = (counter - self._counter) % 2**16 > len(self._sizes) or bus_s - self._bus_s > self._interval_s / 2
        self._counter, self._bus_s = counter, bus_s
        if odt == 0:
            self._note_time(body[: layout.stamp_bytes])
            self._parts, body = [], body[layout.stamp_bytes :]
        if odt != len(self._parts) or (odt and next_sample) or len(body) < self._sizes[odt]:
            self._parts = []
            return
        self._parts.append(body[: self._sizes[odt]])
        if len(self._parts) == len(self._sizes):
            self.newest, self._parts = Sample(b"".join(self._parts), self._taken, self._now()), []

    def _note_time(self, stamp: bytes) -> None:
        """The sample that was quickest on its way ties the two clocks together."""
        taken, wrap, tick_s = self._now(), 256 ** len(stamp), self._layout.tick_s
        ticks = int.from_bytes(stamp, "big" if self._layout.big_endian else "little")
        if self._ticks is not None:
            interval_s = taken - self._taken
            if stamp and tick_s:
                stamped = (ticks - self._ticks) % wrap
                interval_s = (stamped + wrap * max(round((interval_s / tick_s - stamped) / wrap), 0)) * tick_s
                taken = min(taken, max(self._taken + interval_s * (1 + _LARGEST_DRIFT), self.asked))
            self._shortest_s, self._intervals = min(self._shortest_s, interval_s), self._intervals + 1
            self._interval_s = interval_s if math.isinf(self._interval_s) else (self._interval_s + interval_s) / 2
        self._ticks, self._taken = ticks, taken
