"""Ending a call into a user's plant that never returns.

A late call is interrupted as by Ctrl-C, which ends any wait or loop in Python. One that is stuck in C cannot be
ended, so its process is: by `faulthandler`, whose timer does not need the interpreter's lock. Python lets only the
main thread be interrupted. On any other, a hang is reported and the process is left alone.
"""

import _thread
import faulthandler
import logging
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import Any, Literal, cast

from xilrl.errors import XilrlError
from xilrl.plants.plant import Plant, Step, Values
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats

log = logging.getLogger(__name__)

Call = Literal["import", "set-up", "reset", "step", "close"]

PATIENCE_S = 60.0
_FIRST_PATIENCE_S = 300.0
"""The first call of a kind may load, compile or wait for a licence."""
_TIMES_THE_LONGEST = 10
_HANGS_TO_GIVE_UP = 3
_LAST_WORDS_S = 3.0
_STANDARD_ERROR = 2

if sys.platform == "win32":
    _SIGNAL = signal.SIGBREAK
else:
    _SIGNAL = signal.SIGUSR2

_watched = ContextVar("watched", default=False)


class PlantHungError(XilrlError):
    pass


def interrupt_main(number: signal.Signals) -> None:
    """Have the main thread run this signal's handler."""
    if sys.platform == "win32":
        _thread.interrupt_main(number)
    else:  # Only a real signal ends a wait in the system.
        signal.pthread_kill(threading.main_thread().ident or 0, number)


class Watchdog:
    """Learns how long one plant's calls take, so that a slow plant is given longer."""

    def __init__(self, patience_s: float | None = None, stuck: Callable[[str], None] = log.error) -> None:
        """`stuck` is told, from another thread, of a hang that could not be interrupted."""
        self.slack_s: Mapping[Call, float] = {}
        """What is known to be needed on top."""
        self._patience_s, self._first_s = patience_s or PATIENCE_S, patience_s or _FIRST_PATIENCE_S
        self._stuck = stuck
        self._longest_s: dict[Call, float] = {"close": 0.0}
        self._present: tuple[Call, float] = ("close", monotonic())
        self._hang: str | None = None
        self._hung_s = 0.0
        self._may_end_process = False

    @property
    def hopeless(self) -> bool:
        """Whether the plant has done nothing but hang for too long to try again."""
        return self._hung_s >= _HANGS_TO_GIVE_UP * self._patience_s

    def forgive(self) -> None:
        self._hung_s = 0.0

    def begin(self, call: Call) -> None:
        """Within `watching`: the call before has returned. This runs in every step."""
        previous, since = self._present
        self._present = call, (now := monotonic())
        if now - since > self._longest_s.get(previous, -1.0) and not self._hang:
            self._longest_s[previous] = now - since
        elif call == previous:
            return
        self._wind_up()

    @contextmanager
    def watching(self, call: Call) -> Iterator[None]:
        """Raises a `PlantHungError` if a call in the block takes too long. Within another watch, that one counts."""
        if _watched.get():
            yield
            return
        done = threading.Event()

        def interrupted(*_: object) -> None:
            if not done.is_set():
                raise KeyboardInterrupt

        self._present, self._hang = (call, monotonic()), None
        self._may_end_process = threading.current_thread() is threading.main_thread()
        watcher = threading.Thread(target=self._watch, args=(threading.get_ident(), done), name="watchdog", daemon=True)
        with ExitStack() as stack:
            stack.callback(_watched.reset, _watched.set(True))
            if self._may_end_process:
                stack.callback(signal.signal, _SIGNAL, signal.signal(_SIGNAL, interrupted) or signal.SIG_DFL)
                stack.callback(faulthandler.cancel_dump_traceback_later)
            self._wind_up()
            watcher.start()
            stack.callback(watcher.join)
            stack.callback(done.set)
            try:
                yield
            except KeyboardInterrupt:
                if self._hang:
                    raise PlantHungError(self._hang) from None
                raise
            self.begin(self._present[0])

    def _limit_s(self, call: Call) -> float:
        longest_s = self._longest_s.get(call)
        usual_s = self._first_s if longest_s is None else max(self._patience_s, _TIMES_THE_LONGEST * longest_s)
        return usual_s + self.slack_s.get(call, 0.0)

    def _wind_up(self, seconds: float | None = None) -> None:
        """The process ends, with every thread's traceback, unless this is called again in time."""
        if self._may_end_process:
            limit_s = self._limit_s(self._present[0]) if seconds is None else seconds
            faulthandler.dump_traceback_later(limit_s + _LAST_WORDS_S, file=_STANDARD_ERROR, exit=True)

    def _watch(self, thread: int, done: threading.Event) -> None:
        interrupted = None
        while not done.wait(min(self._patience_s / 4, 1.0)):
            self._wind_up()
            call, since = present = self._present
            if (late_s := monotonic() - since - (limit_s := self._limit_s(call))) < 0:
                continue
            if present is not interrupted:
                interrupted, self._hung_s = present, self._hung_s + limit_s
                self._hang = _describe(call, limit_s, thread)
                if self._may_end_process:
                    interrupt_main(_SIGNAL)
            elif late_s > self._patience_s + self.slack_s.get("close", 0.0):
                self._stuck(f"{self._hang}\nIt could not be interrupted.")
                self._wind_up(0.0)
                return


def _describe(call: Call, limit_s: float, thread: int) -> str:
    where = "".join(traceback.format_stack(sys._current_frames()[thread], limit=5)).rstrip()
    return (
        f"the plant hangs: its {call} has not returned for {limit_s:.0f} s. "
        f"If it really needs that long, give its class a higher `hang_after_s`. It stood here:\n{where}"
    )


class _Reporting:
    def __init__(self, plant: Plant, watchdog: Watchdog) -> None:
        self._plant, self._begin, self.signature = plant, watchdog.begin, plant.signature

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plant, name)

    def reset(self, scenario: Scenario) -> Values:
        self._begin("reset")
        return self._plant.reset(scenario)

    def step(self, action: Floats) -> Step:
        self._begin("step")
        return self._plant.step(action)


def reporting_to(watchdog: Watchdog, plant: Plant) -> Plant:
    """`plant`, which now tells `watchdog` of each reset and step."""
    return cast(Plant, _Reporting(plant, watchdog))
