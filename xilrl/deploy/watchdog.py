"""The watchdog that hands control back to a rig's own controller. `c/xilrl_watchdog.h` is the other side."""

import ctypes
from enum import IntEnum
from pathlib import Path

from xilrl.deploy.c_source import fixed_sources
from xilrl.deploy.compiler import load_library

WATCHDOG_WORDS = 5


class Enable(IntEnum):
    """Whose actions a minion asks the rig to apply."""

    RELEASE = 0
    FROM_PC = 1
    FROM_BLOCK = 2


class Control(IntEnum):
    """The watchdog's state. In all but `ENGAGED` the rig's own controller is in charge."""

    RELEASED = 0
    ENGAGED = 1
    TIMED_OUT = 2
    VETOED = 3


def watchdog_sources() -> dict[str, str]:
    return fixed_sources("xilrl_watchdog.h", "xilrl_watchdog.c")


class CompiledWatchdog:
    """The C watchdog, running inside this process."""

    def __init__(self, sample_time_s: float, folder: Path) -> None:
        sources = {name: text.encode() for name, text in watchdog_sources().items()}
        self._library = load_library(sources, folder, "xilrl_watchdog")
        self._memory = (ctypes.c_uint32 * WATCHDOG_WORDS)()
        self._sample_time_us = round(sample_time_s * 1e6)
        self.restart()

    def restart(self) -> None:
        self._library.xilrl_watchdog_init(self._memory, self._sample_time_us)

    def step(self, elapsed_s: float, enable: int, alive: int, veto: bool) -> int:
        return int(self._library.xilrl_watchdog_step(self._memory, round(elapsed_s * 1e6), enable, alive, veto))
