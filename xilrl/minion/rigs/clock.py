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
        for thread in threading.enumerate():
            if thread.native_id and _set_real_time(thread.native_id, True):
                stack.callback(_set_real_time, thread.native_id, False)
        yield


def _set_real_time(thread: int, wanted: bool) -> bool:
    """Whether that changed the thread. It may have ended, the user may lack the right, or the system the means."""
    if sys.platform == "linux":
        before, after = (os.SCHED_OTHER, os.SCHED_FIFO) if wanted else (os.SCHED_FIFO, os.SCHED_OTHER)
        with suppress(OSError):
            if os.sched_getscheduler(thread) == before:
                os.sched_setscheduler(thread, after, os.sched_param(int(wanted)))
                return True
    return False
