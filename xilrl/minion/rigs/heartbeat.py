"""Feeding a rig's watchdog while the loop that otherwise does so waits for a transfer."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from typing import Self

from xilrl.errors import XilrlError
from xilrl.minion.rigs.wiring import Wiring

_LOOKS_PER_SAMPLE = 4


class Heartbeat:
    """It vouches only for a transfer, and only for `patience_s`. So a loop that is stuck still loses the rig.

    With a driver that takes one thread at a time it does nothing, nor on an unpaced rig, which it would drive on.
    """

    def __init__(self, wiring: Wiring, patience_s: float) -> None:
        self._wiring, self._patience_s, self._until = wiring, patience_s, -math.inf
        self._done = Event()
        self._thread = Thread(target=self._beat, name="heartbeat", daemon=True)

    def __enter__(self) -> Self:
        if self._wiring.rig.takes_two_threads and self._wiring.file.settings.paced:
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        if self._thread.is_alive():
            self._thread.join(self._patience_s)

    @contextmanager
    def transferring(self, since: float) -> Iterator[None]:
        """The patience counts from `since`, when the loop last had news."""
        self._until = since + self._patience_s
        try:
            yield
        finally:
            self._until = -math.inf

    def _beat(self) -> None:
        wiring, period_s = self._wiring, self._wiring.file.period_s
        with suppress(XilrlError):  # The loop will meet it too.
            while not self._done.wait(period_s / _LOOKS_PER_SAMPLE):
                if wiring.fed_at + period_s < wiring.clock.now() < self._until:
                    wiring.feed()
