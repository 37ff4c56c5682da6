"""A connected rig in the signature's terms: samples in, commands out."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event
from typing import NamedTuple, TypeVar

import numpy as np

from xilrl.deploy.watchdog import Enable
from xilrl.errors import XilrlError
from xilrl.minion.rigs.clock import Clock
from xilrl.minion.rigs.rig import LinkError, Rig
from xilrl.minion.rigs.rig_file import Channel, RigFile
from xilrl.plants.fmu.units import same_unit
from xilrl.protocol.job import Scenario
from xilrl.protocol.record import Floats

_COUNTER_MODULUS = 2**16
_BYTE = 256
_Found = TypeVar("_Found")


class InterruptionError(XilrlError):
    """A fault outside the task. The episode is cut before it, without a penalty."""


class Sample(NamedTuple):
    counter: int
    control: int
    code: int
    """The ECU's trouble code, or 0."""
    signals: Floats
    """In the order of `RigFile.sensors`."""
    age_s: float

    def since(self, earlier: "Sample") -> int:
        """How many samples the rig has taken."""
        return (self.counter - earlier.counter) % _COUNTER_MODULUS


class _Need(NamedTuple):
    key: str
    variable: str | None
    written: bool = False
    span: tuple[float, float] | None = None
    """The values that it has to carry."""
    channel: Channel | None = None


class Wiring:
    def __init__(self, file: RigFile, rig: Rig, clock: Clock, stop: Event) -> None:
        self.file, self.rig, self.clock, self._stop = file, rig, clock, stop
        self._handshake, codes = file.settings.handshake, file.settings.trouble_codes
        sensors, self._actuators = file.sensors.values(), file.actuators
        self._status = [self._handshake.counter, self._handshake.control, *([codes.code] if codes else [])]
        self._names = [*self._status, *(sensor.variable for sensor in sensors)]
        self._factors = np.array([sensor.factor or 1.0 for sensor in sensors])
        self._offsets = np.array([sensor.offset for sensor in sensors])
        self._alive = 0
        if problems := [problem for need in self._needs() for problem in self._unmet(need)]:
            raise XilrlError("\n  ".join([f"{file.path} does not suit the rig:", *problems]))

    def sample(self) -> Sample:
        values, age_s = self.rig.read(self._names)
        status = values[: len(self._status)].tolist()
        if not all(map(math.isfinite, status)):
            raise LinkError(f"the rig sends no valid {' or '.join(self._status)}: check that it runs")
        counter, control, code, *_ = *map(int, status), 0
        return Sample(counter, control, code, values[len(status) :] * self._factors + self._offsets, age_s)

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
        self._alive = (self._alive + 1) % _BYTE
        self.rig.write(values | {self._handshake.enable: enable, self._handshake.alive: self._alive})

    def release(self) -> None:
        self.rig.write({self._handshake.enable: Enable.RELEASE})
        self.command(Enable.RELEASE, self.rest if self.file.settings.policy_on == "pc" else None)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """However the block is left, the rig's own controller is in charge afterwards."""
        try:
            yield
        finally:
            with suppress(LinkError):  # Then the watchdog does it.
                self.release()

    @property
    def rest(self) -> Floats:
        return np.array([action.rest for action in self.file.signature.actions])

    def reset(self, scenario: Scenario) -> float:
        """Bring the rig to the start of `scenario`. Returns how long that took on the rig's clock."""
        settings, drive = self.file.settings.scenario, scenario.drive
        cycle = self.file.cycle_number(drive.name) if drive else None
        if settings is None:
            self.next_sample()  # The watchdog has to see the release before it hands over again.
            return 0.0
        if drive and drive.offset_s > (self.rig.describe(settings.start_s).high if settings.start_s else 0):
            raise XilrlError(f"{self.file.path} needs a scenario.start_s that can carry {drive.offset_s:g}")
        request = int(self._value(settings.ready)) % (_BYTE - 1) + 1
        values = {
            settings.start: 0,
            settings.seed: scenario.seed,
            settings.cycle: cycle,
            settings.start_s: drive.offset_s if drive else None,
            settings.request: request,
        }
        before = self.sample()
        self.rig.write({name: value for name, value in values.items() if name and value is not None})
        self.wait("finish its reset", lambda: self._value(settings.ready) == request, settings.timeout_s)
        return self.sample().since(before) * self.file.signature.sample_time_s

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

    def _needs(self) -> Iterator[_Need]:
        settings = self.file.settings
        yield from (_Need(label, s.variable, channel=s) for label, s in self.file.sensors.items())
        for action, actuator in zip(self.file.signature.actions, self._actuators, strict=True):
            low, high = sorted(map(actuator.to_rig, (action.low, action.high)))
            yield _Need(f"actions.{action.name}", actuator.variable, settings.policy_on == "pc", (low, high), actuator)
        yield from (_Need(f"metrics.{name}", variable) for name, variable in settings.metrics.items())
        yield _Need("handshake.counter", self._handshake.counter, False, (0, _COUNTER_MODULUS - 1))
        yield _Need("handshake.control", self._handshake.control)
        yield _Need("handshake.enable", self._handshake.enable, True, (0, max(Enable)))
        yield _Need("handshake.alive", self._handshake.alive, True, (0, _BYTE - 1))
        if scenario := settings.scenario:
            yield _Need("scenario.request", scenario.request, True, (0, _BYTE - 1))
            yield _Need("scenario.ready", scenario.ready, False, (0, _BYTE - 1))
            yield _Need("scenario.seed", scenario.seed, True, (0, 2**32 - 1))
            yield _Need("scenario.cycle", scenario.cycle, True, (0, max(scenario.cycles.values(), default=0)))
            yield from (_Need(f"scenario.{key}", getattr(scenario, key), True) for key in ("start", "start_s"))
        if codes := settings.trouble_codes:
            yield _Need("trouble_codes.code", codes.code)
            yield _Need("trouble_codes.clear", codes.clear, True)

    def _unmet(self, need: _Need) -> Iterator[str]:
        if need.variable is None:
            return
        try:
            found = self.rig.describe(need.variable)
        except LinkError:
            raise
        except XilrlError as error:
            yield f"{need.key}: {error}"
            return
        where = f"{need.key}: {need.variable}"
        if found.size != 1:
            yield f"{where} is an array: name a single value"
        if need.written and not found.writable:
            yield f"{where} cannot be written: name one that can"
        if need.span and not (found.low <= need.span[0] and need.span[1] <= found.high):
            wanted = f"{need.span[0]:g} to {need.span[1]:g}"
            yield f"{where} carries {found.low:g} to {found.high:g}, and {wanted} does not fit: widen it"
        if need.channel and found.unit and not same_unit(found.unit, need.channel.unit):
            yield f"{where} is in '{found.unit}' on the rig, not '{need.channel.unit}': correct unit and factor"
