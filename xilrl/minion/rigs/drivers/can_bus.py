"""CAN, through python-can, with the signals of a DBC file."""

import logging
import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import can
import numpy as np

from xilrl.errors import XilrlError
from xilrl.minion.rigs.drivers.can_adapter import open_bus
from xilrl.minion.rigs.drivers.can_inbox import WatchedBus
from xilrl.minion.rigs.drivers.can_message import Message, Signal
from xilrl.minion.rigs.drivers.can_options import CanOptions
from xilrl.minion.rigs.drivers.can_receiver import Frame, Receiver
from xilrl.minion.rigs.drivers.can_sender import Sender
from xilrl.minion.rigs.drivers.dbc import Dbc
from xilrl.minion.rigs.rig import LinkError, Reading, Rig, Variable

log = logging.getLogger(__name__)

_SEND_TIMEOUT_S = 0.05
_LATE = 1.5  # Of a message's cycle time: more than jitter, and less than a lost frame.
_LINUX_BUS_OFF = 0x40  # CAN_ERR_BUSOFF in linux/can/error.h.
_PHYSICAL = "check the bit rate, the termination, and that another node is there to acknowledge"
_BUS_OFF = f"the adapter is bus-off: {_PHYSICAL}"
_LIKE_A_CHECKSUM = re.compile(r"crc|che?c?k_?sum|chks", re.IGNORECASE)


class CanRig(Rig):
    """A variable is called `Message.Signal`."""

    def __init__(self, options: Mapping[str, Any], folder: Path) -> None:
        self._options = CanOptions.parse(options, "the rig file", within="connection")
        self._dbc, self._interface = Dbc(folder / self._options.dbc), self._options.bus.get("interface")
        self._protections = self._options.amend(self._dbc)
        self._signal, self._sender, self._hold_s = (
            cache(self._look_up),
            cache(self._new_sender),
            cache(self._allowance_s),
        )
        self._receiver = Receiver([m for m in self._dbc.messages if not m.flaw], self._protections)
        self._proven: set[str] = set()
        """The signals that have been within their range."""
        bus = open_bus(self._options.bus)
        # Two interfaces carry any frame, whatever they say.
        self._has_fd = bus.protocol != can.CanProtocol.CAN_20 or self._interface in ("virtual", "socketcand")
        self._bus = WatchedBus(bus, self._hear)

    def describe(self, name: str) -> Variable:
        signal = self._signal(name)[1]
        return signal.scaling.variable(not self.why_read_only(name), signal.unit)

    def why_read_only(self, name: str) -> str:
        (message, signal), node = self._signal(name), self._options.node
        if node not in message.senders:
            senders = " or ".join(message.senders) or "no node"
            return f"the DBC has {senders} send {message.name}, and connection.node is {node}"
        try:
            filled = self._sender(message).fills(signal)
        except ValueError as error:
            raise XilrlError(f"'{name}' cannot be sent, since {error}") from None
        return "the driver sets multiplexers, counters and checksums itself" if filled else ""

    def read(self, names: Sequence[str]) -> Reading:
        with self._link(), self._bus.drained():
            frames = [self._newest(name) for name in names]
        values = np.array([self._physical(name, frame.data) for name, frame in zip(names, frames, strict=True)])
        return Reading(values, max([0.0, *self._overdue_s(names, frames)]))

    def longest_hold_s(self, names: Sequence[str]) -> float:
        return max(self._hold_s(name, names[0]) for name in names)

    def diagnose(self, names: Sequence[str], stale_s: float) -> str:
        with self._link(), self._bus.drained():
            if self._bus.state == can.BusState.ERROR:
                raise can.CanOperationError(_BUS_OFF)
            if errors := self._receiver.error_frames:
                return f"the bus carries only error frames ({errors} in a row): {_PHYSICAL}"
            if not self._receiver.frames:
                return "no frame at all has come: check connection.bus, the bit rate, and that the rig runs"
            frames = [self._newest(name) for name in names]
            causes = list(dict.fromkeys(filter(None, map(self._fault, names, frames))))
        more = f"; and {len(causes) - 2} more" * (len(causes) > 2)
        return "; ".join(causes[:2]) + more or self._lateness(names, frames, stale_s)

    def write(self, values: Mapping[str, float]) -> None:
        queue: list[tuple[Sender, bytes | None]] = []  # The content of each sender's last frame is still open.
        for name, value in {name: self._writable(name).saturate(value) for name, value in values.items()}.items():
            message, signal = self._signal(name)
            if (last := (sender := self._sender(message), None)) in queue:
                if sender.shows(signal):
                    queue.remove(last)  # A frame goes out in the place of its last signal.
                else:
                    queue[queue.index(last)] = sender, sender.content()
            sender.set(signal, value)
            queue.append(last)
        with self._link():
            for sender, content in queue:
                for frame in sender.frames(content or sender.content()):
                    self._bus.send(frame, _SEND_TIMEOUT_S)

    def close(self) -> None:
        with suppress(can.CanError, OSError):
            self._bus.close()

    def _look_up(self, name: str) -> tuple[Message, Signal]:
        message, signal = self._dbc.signal(name)
        if message.protected_by:
            raise XilrlError(
                f"'{name}' is in a protected message, as its attribute {message.protected_by} says: "
                f"describe connection.messages.{message.name}.e2e, or set it to false"
            )
        if message.is_fd and not self._has_fd:
            raise XilrlError(
                f"'{name}' is in a CAN FD message, and the bus is classic CAN: set connection.bus.fd = true"
            )
        return message, signal

    def _new_sender(self, message: Message) -> Sender:
        sender, options = Sender(message, self._protections.get(message)), self._options.messages.get(message.name)
        checksums = [signal.name for signal in message.signals if _LIKE_A_CHECKSUM.search(signal.name)]
        if checksums and not (options and options.e2e is not None):
            advice = f"describe connection.messages.{message.name}.e2e, or set it to false"
            log.warning("%s.%s looks like a checksum, and is not computed: %s", message.name, checksums[0], advice)
        return sender

    def _writable(self, name: str) -> Variable:
        if not (variable := self.describe(name)).writable:
            raise XilrlError(f"'{name}' cannot be written: {self.why_read_only(name)}")
        return variable

    def _hear(self, frame: can.Message, since: float) -> None:
        # Other interfaces raise by themselves, or show only error frames.
        linux = self._interface in ("socketcan", "socketcand")
        if linux and frame.is_error_frame and frame.arbitration_id & _LINUX_BUS_OFF:
            raise can.CanOperationError(f"{_BUS_OFF}. Linux restarts it only with restart-ms")
        self._receiver.hear(frame, since)

    def _newest(self, name: str) -> Frame:
        message, signal = self._signal(name)
        return self._receiver.streams[message].newest(signal)

    def _allowance_s(self, name: str, first: str) -> float:
        """What one node sends at one rate is taken to be one sample, of which no part may be late."""
        rhythm, lead = ((m.cycle_s * m.rounds(signal), m.senders) for m, signal in map(self._signal, (name, first)))
        return 0.0 if rhythm == lead else _LATE * rhythm[0]

    def _overdue_s(self, names: Sequence[str], frames: Sequence[Frame]) -> list[float]:
        now = time.perf_counter()
        return [now - frame.since - self._hold_s(name, names[0]) for name, frame in zip(names, frames, strict=True)]

    def _fault(self, name: str, frame: Frame) -> str:
        message, signal = self._signal(name)
        if rejection := self._receiver.streams[message].rejection:
            return f"the last frame of {message.name} was rejected, since {rejection}"
        if not frame.data:
            return self._receiver.absence(message, signal)
        if signal.physical(raw := signal.decode(frame.data)) is None:
            meaning = f"'{signal.codes[raw]}'" if raw in signal.codes else "an error or no value"
            return f"'{name}' has the raw value {raw}, which is beyond its range of {_span(signal)} and means {meaning}"
        return ""

    def _lateness(self, names: Sequence[str], frames: Sequence[Frame], stale_s: float) -> str:
        """Between two samples every frame ages, so they are held against the first."""
        overdue = self._overdue_s(names, frames)
        latest = int(np.argmax(overdue))
        lags = overdue[latest] - overdue[0] > stale_s
        if not (lags or overdue[0] > 2 * stale_s):
            return ""
        message, since = self._signal(names[latest * lags])[0], frames[latest * lags].since
        advice = f": if it is that slow, set connection.messages.{message.name}.cycle_s" * lags
        return f"{message.name} last came {time.perf_counter() - since:.3g} s ago{advice}"

    def _physical(self, name: str, data: bytes) -> float:
        if not data:
            return math.nan
        signal = self._signal(name)[1]
        if (value := signal.physical(raw := signal.decode(data))) is not None:
            self._proven.add(name)
            return value
        if signal.is_code(raw):
            return math.nan
        # A signal that was in order may be so again, and the episode until now is worth keeping.
        raise (LinkError if name in self._proven else XilrlError)(
            f"'{name}' is {raw * signal.factor + signal.offset:g}, beyond its range of {_span(signal)} in the DBC: "
            "correct that range, or name the value in the signal's value table if it is an error code"
        )

    @contextmanager
    def _link(self) -> Iterator[None]:
        try:
            yield
        except (can.CanError, OSError) as error:
            raise LinkError(f"the CAN bus failed: {error!s:.300}") from None


def _span(signal: Signal) -> str:
    return f"{signal.scaling.low:g} to {signal.scaling.high:g}"
