"""An open plant class that is hardware: its resets and steps, and the way back to its fallback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

import numpy as np

from xilrl.errors import XilrlError
from xilrl.minion.rigs.clock import Clock
from xilrl.minion.rigs.guard import Guard
from xilrl.minion.rigs.rig import LinkError
from xilrl.minion.rigs.safety import ActionLimits
from xilrl.minion.rigs.take import InterruptionError
from xilrl.plants.compiled import ENDINGS
from xilrl.plants.plant import Plant, Step, Values
from xilrl.plants.values import checked
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats

Count = Callable[[float], None]
"""Is told how many more sample times the rig has been in use."""


class PlantSession:
    def __init__(self, plant: Plant, clock: Clock) -> None:
        self.plant, self._signature, self._clock = plant, plant.signature, clock
        self.guard: Guard | None = None
        """From a reset until the actuators are back at their fallback."""
        self._answered = True
        self._stepped_at = clock.now()

    def reset(self, scenario: Scenario, limits: ActionLimits, count: Count) -> tuple[Values, Guard]:
        with _timed(count, self._signature.sample_time_s, self._clock), _outages():
            observations, told = self.plant.reset(scenario), self.plant.readback()
        if told is None and np.isfinite(limits.largest_change).any():
            raise XilrlError("the class has a rate limit, so its `readback` must not return None")
        present = limits.fallback if told is None else checked(told, self._signature.actions, "readback")
        self.guard, self._answered = Guard(self._signature, limits, present), True
        return observations, self.guard

    def step(self, command: Floats) -> Step:
        if not self._answered:  # A step that fails may not have waited for the sample time.
            self._clock.sleep_until(self._stepped_at + self._signature.sample_time_s)
        self._answered, self._stepped_at = False, self._clock.now()
        with _outages():
            step = Step(*self.plant.step(command.copy()))
        if step.ending == "interrupted":
            raise InterruptionError(step.cause)
        if step.ending not in ENDINGS:
            raise XilrlError(f"the plant's step ended with {step.ending!r}, which is none of {ENDINGS}")
        self._answered = True
        return step

    def reference(self) -> Values:
        with _outages():
            return self.plant.reference()

    def fall_back(self, count: Count) -> None:
        """As fast as the rate limits allow. A step may fail in its sensors alone, so go on while anything moves."""
        if (guard := self.guard) is None:
            return
        fallback, distance = guard.limits.fallback, np.full(len(guard.last), np.inf)
        while True:
            guard.admit(fallback if self._answered else self._after_a_failed_step(guard))
            before, distance = distance, np.abs(guard.last - fallback) / guard.limits.largest_change
            try:
                self.step(guard.last)
            except Exception:
                if not (distance < before - 0.5).any():
                    raise
                continue
            count(1)
            if np.array_equal(guard.last, fallback):
                self.guard = None
                return

    def _after_a_failed_step(self, guard: Guard) -> Floats:
        """Where to go. Unless the readback tells whether the last command arrived, only that one is surely in reach."""
        limits = guard.limits
        try:
            told = checked(self.plant.readback(), self._signature.actions, "readback")  # type: ignore[arg-type]
        except Exception:
            return np.where(np.isfinite(limits.largest_change), guard.last, limits.fallback)
        guard.last = limits.rounded(told).clip(guard.last - limits.largest_change, guard.last + limits.largest_change)
        return limits.fallback


@contextmanager
def _timed(count: Count, sample_time_s: float, clock: Clock) -> Iterator[None]:
    """Count the block's time while it passes, so that a kill in a reset of many minutes loses none of them."""
    counted_until, ended = clock.now(), Event()

    def count_until(moment: float) -> None:
        nonlocal counted_until
        before, counted_until = counted_until, max(moment, counted_until)
        count((counted_until - before) / sample_time_s)

    def keep_up() -> None:
        while not ended.wait(sample_time_s):
            count_until(clock.now())

    (timer := Thread(target=keep_up, name="timer", daemon=True)).start()
    counted_until = clock.now()  # Waiting for the thread to start or to end is not the rig's time.
    try:
        yield
    finally:
        end = clock.now()
        ended.set()
        timer.join()
        count_until(end)


@contextmanager
def _outages() -> Iterator[None]:
    """Sockets, serial ports and most instrument libraries raise an `OSError` when the hardware is gone."""
    try:
        yield
    except (OSError, LinkError) as error:
        raise InterruptionError(f"{type(error).__name__}: {error}") from None
