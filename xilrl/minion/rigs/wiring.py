"""A connected rig in the signature's terms: samples in, commands out."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import IntEnum
from threading import Event
from typing import NamedTuple, TypeVar

import numpy as np

from xilrl.deploy.watchdog import Control, Enable
from xilrl.errors import XilrlError
from xilrl.minion.rigs.clock import Clock
from xilrl.minion.rigs.guard import Grid, Guard
from xilrl.minion.rigs.needs import BYTE, COUNTER_MODULUS, require_variables
from xilrl.minion.rigs.rig import LinkError, Rig
from xilrl.minion.rigs.rig_file import Actuator, RigFile
from xilrl.minion.rigs.safety import ActionLimits
from xilrl.minion.rigs.take import InterruptionError
from xilrl.protocol.episode import Ending
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats
from xilrl.protocol.signals import Action
from xilrl.protocol.signature import WHOLE

_STALE = 0.5  # Of the period.
_Found = TypeVar("_Found")


class Done(IntEnum):
    """How a task has ended by itself."""

    TERMINATED = 1
    TRUNCATED = 2


class Sample(NamedTuple):
    counter: int
    control: int
    code: int
    """The ECU's trouble code, or 0."""
    done: int
    signals: Floats
    """In the order of `RigFile.sensors`."""
    present: Floats
    """Where the actuators stand. One without a readback is taken to be at its fallback."""
    age_s: float

    def since(self, earlier: "Sample") -> int:
        """How many samples the rig has taken."""
        return (self.counter - earlier.counter) % COUNTER_MODULUS

    @property
    def ending(self) -> Ending | None:
        return None if not self.done else "truncated" if self.done == Done.TRUNCATED else "terminated"

    def require_control(self) -> None:
        """Raise unless our actions have been applied up to this sample, or up to its trouble code."""
        if self.control != Control.ENGAGED and not (self.control == Control.VETOED and self.code):
            reasons = {Control.TIMED_OUT.value: "its watchdog timed out", Control.VETOED.value: "it vetoed ours"}
            raise InterruptionError(f"the rig's controller took over: {reasons.get(self.control, 'no reason given')}")


class Wiring:
    def __init__(self, file: RigFile, rig: Rig, clock: Clock, stop: Event) -> None:
        self.file, self.rig, self.clock, self._stop = file, rig, clock, stop
        self._handshake, codes = file.settings.handshake, file.settings.trouble_codes
        sensors, self._actuators = file.sensors.values(), file.actuators
        scenario = file.settings.scenario
        optional = {"code": codes.code if codes else None, "done": scenario.done if scenario else None}
        self._status = {"counter": self._handshake.counter, "control": self._handshake.control}
        self._status |= {key: variable for key, variable in optional.items() if variable}
        self.has_readback = np.array([bool(actuator.readback) for actuator in self._actuators])
        read = [(s.variable, s) for s in sensors] + [(a.readback, a) for a in self._actuators if a.readback]
        self._names = [*self._status.values(), *(variable for variable, _ in read)]
        self._factors = np.array([channel.factor or 1.0 for _, channel in read])
        self._offsets = np.array([channel.offset for _, channel in read])
        self._references = {n: a.reference_sensor for n, a in enumerate(self._actuators) if a.reference}
        self._sensors, self._limits, self._alive = len(sensors), file.limits, 0
        self.fed_at = -math.inf
        require_variables(file, rig)
        self._grid = self._link_grid() if file.settings.policy_on == "pc" else None
        self._reference_names = [self._handshake.counter, *(sensor.variable for sensor in self._references.values())]
        self.hold_s = rig.longest_hold_s([*self._names, *self._reference_names])
        # Not for a policy on the target: the watchdog's state has to be read after the rows that it vouches for.
        if file.settings.policy_on == "pc":
            rig.subscribe(self._names, file.period_s)

    def gap(self) -> str | None:
        """The checksum of a virtual rig's gap. None for hardware."""
        return f"gap {int(self._value(name)):08x}" if (name := self._handshake.virtual) else None

    def guard(self, limits: ActionLimits, sample: Sample) -> Guard:
        """For a hand-over at `sample`."""
        return Guard(self.file.signature, limits, sample.present, self._grid)

    def sample(self) -> Sample:
        values, age_s = self.rig.read(self._names)
        status = values[: len(self._status)].tolist()
        if not all(map(math.isfinite, status)):
            cause = self.rig.diagnose(list(self._status.values()), math.inf) or "check that it runs"
            raise LinkError(f"the rig sends no valid {' or '.join(self._status.values())}: {cause}")
        known = {"code": 0, "done": 0} | dict(zip(self._status, map(int, status), strict=True))
        converted, present = values[len(status) :] * self._factors + self._offsets, self._limits.fallback.copy()
        present[self.has_readback] = converted[self._sensors :]
        return Sample(**known, signals=converted[: self._sensors], present=present, age_s=age_s)

    def references(self) -> Floats:
        """What the rig's own controller asks for. NaN where no variable tells that, or no sound one."""
        found = np.full(len(self._actuators), np.nan)
        if self._references:
            values, age_s = self.rig.read(self._reference_names)
            for (index, sensor), raw in zip(self._references.items(), values[1:], strict=True):
                value = raw * (sensor.factor or 1.0) + sensor.offset
                found[index] = value if sensor.low <= value <= sensor.high and not self.is_stale(age_s) else np.nan
        return found

    def is_stale(self, age_s: float) -> bool:
        return age_s > _STALE * self.file.period_s

    def explain(self, problem: Exception | str) -> str:
        """The problem, and what the driver knows of missing or invalid signals."""
        cause = self.rig.diagnose(self._names, _STALE * self.file.period_s)
        return f"{problem} ({cause})" if cause else str(problem)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except InterruptionError as problem:
            raise InterruptionError(self.explain(problem)) from None

    def next_sample(self) -> Sample:
        """Wait for the rig to take a sample."""
        last, patience_s = self.sample(), 3 * self.file.period_s + 2
        return self.wait("take a sample", lambda: s if (s := self.sample()).since(last) else None, patience_s)

    def wait(self, purpose: str, outcome: Callable[[], _Found | None], patience_s: float) -> _Found:
        """Ask for `outcome` until there is one."""
        deadline = self.clock.now() + patience_s
        while not (found := outcome()):
            self.heed_stop()
            if self.clock.now() > deadline:
                raise InterruptionError(f"the rig did not {purpose} within {patience_s:.3g} s")
            self.clock.sleep(min(self.file.period_s / 20, 0.002))
        return found

    def heed_stop(self) -> None:
        if self._stop.is_set():
            raise InterruptionError("the minion was stopped")

    def command(self, enable: Enable, actions: Floats | None = None) -> None:
        """The alive counter goes last, so that it vouches for the rest."""
        values = {}
        if actions is not None:
            values = {a.variable: a.to_rig(value) for a, value in zip(self._actuators, actions.tolist(), strict=True)}
        self.feed(values | {self._handshake.enable: enable})

    def feed(self, values: Mapping[str, float] = {}) -> None:
        """Write `values`, and then a sign of life."""
        self._alive = (self._alive + 1) % BYTE
        self.rig.write({**values, self._handshake.alive: self._alive})
        self.fed_at = self.clock.now()

    def release(self) -> None:
        self.rig.write({self._handshake.enable: Enable.RELEASE})
        self.command(Enable.RELEASE, self._limits.fallback if self.file.settings.policy_on == "pc" else None)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """However the block is left, the rig's own controller is in charge afterwards."""
        try:
            yield
        finally:
            with suppress(LinkError):  # Then the watchdog does it.
                self.release()

    def reset(self, scenario: Scenario, steps: int = 0, count: Callable[[int], None] = lambda samples: None) -> None:
        """Bring the rig to the start of `scenario`. `count` is told of the samples that pass."""
        settings, drive = self.file.settings.scenario, scenario.drive
        cycle = self.file.cycle_number(drive.name) if drive else None
        if settings is None:
            self.next_sample()  # The watchdog has to see the release before it hands over again.
            return
        if drive and drive.offset_s > (self.rig.describe(settings.start_s).high if settings.start_s else 0):
            raise XilrlError(f"{self.file.path} needs a scenario.start_s that can carry {drive.offset_s:g}")
        request = int(self._value(settings.ready)) % (BYTE - 1) + 1
        values = {
            settings.start: 0,
            settings.seed: scenario.seed,
            settings.steps: steps,
            settings.cycle: cycle,
            settings.start_s: drive.offset_s if drive else None,
            settings.request: request,
        }
        last = self.sample()

        def finished() -> bool:
            nonlocal last
            ready, sample = self._value(settings.ready) == request, self.sample()
            count(sample.since(last))
            last = sample
            return ready

        self.rig.write({name: value for name, value in values.items() if name and value is not None})
        self.wait("finish its reset", finished, settings.timeout_s)
        if self.hold_s:  # A slow signal still shows the time before the reset.
            renewed = self.clock.now() + self.hold_s
            self.wait("stay ready", lambda: finished() and self.clock.now() >= renewed, self.hold_s + 1)

    def start_drive(self) -> None:
        if (settings := self.file.settings.scenario) and settings.start:
            self.rig.write({settings.start: 1})

    def clear_code(self, code: int) -> None:
        settings = self.file.settings.trouble_codes
        assert settings
        self.rig.write({settings.clear: code})
        try:
            self.wait(f"clear trouble code {code:#06x}", lambda: self.sample().code != code, 5 + 3 * self.file.period_s)
        finally:
            self.rig.write({settings.clear: 0})

    def metrics(self) -> dict[str, float]:
        names = self.file.settings.metrics
        values = self.rig.read(list(names.values())).values.tolist() if names else []
        return {name: value for name, value in zip(names, values, strict=True) if math.isfinite(value)}

    def _value(self, name: str) -> float:
        return float(np.nan_to_num(self.rig.read([name]).values[0]))

    def _link_grid(self) -> Grid | None:
        variables = [(self.rig.describe(a.variable), a.factor or 1.0, a.offset) for a in self._actuators]
        origin = np.array([variable.offset * factor + offset for variable, factor, offset in variables])
        resolution = np.array([abs(variable.resolution * factor) for variable, factor, _ in variables])
        for action, actuator, at, step in zip(
            self.file.signature.actions, self._actuators, origin, resolution, strict=True
        ):
            if action.discrete and step:
                _require_whole_numbers(action, actuator, at, step)
        resolution[self._limits.discrete] = 0
        for actuator, step, change in zip(self._actuators, resolution, self._limits.largest_change, strict=True):
            if step > change * (1 + 1e-9):
                raise XilrlError(
                    f"{actuator.variable} moves in steps of {step:g}, and rate_limit allows {change:g} in a sample "
                    "time: give it a finer resolution"
                )
        return Grid(origin, resolution) if resolution.any() else None


def _require_whole_numbers(action: Action, actuator: Actuator, origin: float, resolution: float) -> None:
    """If two that follow each other can be sent, so can all."""
    counts = (action.low + np.arange(2) - origin) / resolution
    if (np.abs(counts - np.rint(counts)) * resolution > WHOLE).any():
        raise XilrlError(
            f"'{action.name}' is discrete, and {actuator.variable} moves in steps of {resolution:g} from {origin:g}, "
            "which miss its whole numbers: correct its scaling"
        )
