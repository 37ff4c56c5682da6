"""When a CAN frame was on the bus, by our clock.

Timestamps come from a clock of any origin and speed, or from none, and some interfaces stamp a frame only when it is
fetched. What always holds is that a frame reached the buffer after that was last found empty. So timestamps may always
make a frame older than that, and younger only once they have proved true.
"""

import math
import time

_LARGEST_DRIFT = 1e-3
_JITTER_S = 0.005
_PROBATION_S = 1.0
_COARSEST_STAMP_S = max(time.get_clock_info("time").resolution, 1e-4)  # 16 ms on Windows.


class Stamps:
    """Our clock reads from `_least` to `_most` more than the interface's, which each frame narrows and drift widens."""

    def __init__(self) -> None:
        self._last, self._runs = math.inf, False
        self._forget()

    def _forget(self) -> None:
        self._least, self._most, self._mark = -math.inf, math.inf, (0.0, math.inf)
        self._precedes_fetch = self._keeps_time = False

    def earliest(self, stamp: float, empty: float, fetching: float, now: float) -> float:
        """The buffer was last found `empty` at one time, and we began `fetching` the frame at another."""
        elapsed, self._last = stamp - self._last, stamp
        self._runs = elapsed > 0 or (self._runs and elapsed == 0)
        if elapsed < 0:  # It has wrapped, or was set back.
            self._forget()
        drift = _LARGEST_DRIFT * max(elapsed, 0.0)
        self._most = min(self._most + drift, now - stamp)
        self._least = min(max(self._least - drift, empty - stamp), self._most)
        if not self._runs:
            return empty
        latest = stamp + self._most + _COARSEST_STAMP_S
        self._precedes_fetch |= latest < fetching
        self._judge_speed(stamp, promptly=now - empty < _JITTER_S)
        proved = self._precedes_fetch and self._keeps_time
        return min(max(empty, stamp + self._least) if proved else empty, latest)

    def _judge_speed(self, stamp: float, *, promptly: bool) -> None:
        """A clock that gains would make a frame look young. Only frames that we saw at once can vouch for it."""
        then, difference = self._mark
        if difference - self._most > _JITTER_S + _LARGEST_DRIFT * (stamp - then):
            self._mark, self._keeps_time = (stamp, self._most if promptly else math.inf), False
        elif promptly and stamp - then > _PROBATION_S:
            self._keeps_time = True
