"""Time, as the rig logic sees it."""

import gc
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

_SWITCH_INTERVAL_S = 1e-4


class Clock(NamedTuple):
    now: Callable[[], float] = time.perf_counter
    sleep: Callable[[float], None] = time.sleep

    def sleep_until(self, moment: float) -> None:
        if (left := moment - self.now()) > 0:
            self.sleep(left)


WALL_CLOCK = Clock()


@contextmanager
def punctual(*, collecting: bool = False) -> Iterator[None]:
    """No garbage collection, no long turns for other threads, and real-time priority where the system grants it.

    A process that never leaves the block goes on `collecting`, but only among the objects that it makes from now on.
    """
    with ExitStack() as stack:
        if collecting:
            gc.freeze()
            stack.callback(gc.unfreeze)
        elif gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        # For all threads: one that is set aside while it holds the interpreter's lock would stop the loop too.
        for thread in threading.enumerate() if hasattr(os, "sched_setscheduler") else ():
            with suppress(OSError):
                if thread.native_id and os.sched_getscheduler(thread.native_id) == os.SCHED_OTHER:
                    os.sched_setscheduler(thread.native_id, os.SCHED_FIFO, os.sched_param(1))
                    stack.callback(_ordinary_priority, thread.native_id)
        yield


def _ordinary_priority(thread: int) -> None:
    with suppress(OSError):  # It may have ended.
        os.sched_setscheduler(thread, os.SCHED_OTHER, os.sched_param(0))
