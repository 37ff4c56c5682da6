"""Time, as the rig logic sees it."""

import ctypes
import gc
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

_SWITCH_INTERVAL_S = 1e-3 if sys.platform == "win32" else 1e-4  # Windows waits in whole milliseconds, or spins.
# From Windows' winbase.h and processthreadsapi.h.
_HIGH_PRIORITY_CLASS, _REALTIME_PRIORITY_CLASS = 0x80, 0x100
_PROCESS_POWER_THROTTLING, _EXECUTION_SPEED, _IGNORE_TIMER_RESOLUTION = 4, 0x1, 0x4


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
        _hurry_windows(stack)
        yield


def _hurry_windows(stack: ExitStack) -> None:
    """High priority, and waits that end to the millisecond instead of every 15.6, until `stack` is closed."""
    if sys.platform == "win32":
        kernel, timers, process = ctypes.windll.kernel32, ctypes.windll.winmm, ctypes.c_void_p(-1)

        def exempt_from(throttling: int) -> None:
            state = (ctypes.c_ulong * 3)(1, throttling, 0)  # The version, what we decide, and what of that is on.
            kernel.SetProcessInformation(process, _PROCESS_POWER_THROTTLING, state, ctypes.sizeof(state))

        # Windows 11 slows down a process without a visible window, and ignores its wish for a finer timer.
        # Earlier ones refuse the second call.
        exempt_from(_EXECUTION_SPEED)
        exempt_from(_EXECUTION_SPEED | _IGNORE_TIMER_RESOLUTION)
        stack.callback(exempt_from, 0)
        if timers.timeBeginPeriod(1) == 0:
            stack.callback(timers.timeEndPeriod, 1)
        before = kernel.GetPriorityClass(process)
        if before != _REALTIME_PRIORITY_CLASS and kernel.SetPriorityClass(process, _HIGH_PRIORITY_CLASS):
            stack.callback(kernel.SetPriorityClass, process, before)


def _set_real_time(thread: int, wanted: bool) -> bool:
    """Whether that changed the thread. It may have ended, the user may lack the right, or the system the means."""
    if sys.platform == "linux":
        before, after = (os.SCHED_OTHER, os.SCHED_FIFO) if wanted else (os.SCHED_FIFO, os.SCHED_OTHER)
        with suppress(OSError):
            if os.sched_getscheduler(thread) == before:
                os.sched_setscheduler(thread, after, os.sched_param(int(wanted)))
                return True
    return False
