"""CAN, through python-can, with the signals of a DBC file."""

import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import can
import cantools
import numpy as np
from pydantic import Field, JsonValue

from xilrl.errors import XilrlError, suggest
from xilrl.minion.rigs.drivers.scaling import NO_LIMITS, Scaling
from xilrl.minion.rigs.rig import LinkError, Reading, Rig, Variable
from xilrl.protocol.record import Settings

_SEND_TIMEOUT_S = 0.05
_LONGEST_DRAIN = 100_000


class CanOptions(Settings):
    dbc: str
    node: str
    """Our name in the DBC. Only messages that this node sends are ever written."""
    bus: dict[str, JsonValue] = Field(min_length=1)
    """The arguments of `can.Bus`."""


class CanRig(Rig):
    """A variable is called `Message.Signal`."""

    def __init__(self, options: Mapping[str, Any], folder: Path) -> None:
        settings = CanOptions.parse(options, "the rig file", within="connection")
        self._node, self.describe = settings.node, cache(self.describe)  # type: ignore[method-assign]
        try:
            database: Any = cantools.database.load_file(folder / settings.dbc, database_format="dbc")
        except (OSError, cantools.Error) as error:
            raise XilrlError(f"cannot read the DBC file {folder / settings.dbc}: {error}") from None
        self._signals = {f"{m.name}.{signal.name}": (m, signal) for m in database.messages for signal in m.signals}
        self._frames: dict[tuple[int, bool], tuple[bytes, float]] = {}
        self._outgoing: dict[str, dict[str, float]] = {}
        # It warns of every frame that arrives in two pieces, and of each of its endless attempts to connect.
        logging.getLogger("can.interfaces.socketcand").setLevel(logging.ERROR)
        arguments: dict[str, Any] = settings.bus
        try:
            self._bus = can.Bus(ignore_config=True, **arguments)
        except (can.CanError, OSError) as error:
            raise LinkError(f"cannot open the CAN bus ({error}): check connection.bus and the adapter") from None
        except (TypeError, ValueError) as error:
            raise XilrlError(f"connection.bus does not suit python-can: {error}") from None

    def describe(self, name: str) -> Variable:
        if name not in self._signals:
            raise XilrlError(f"the DBC has no signal '{name}': {suggest(name, self._signals):.300}")
        message, signal = self._signals[name]
        if message.is_multiplexed():
            raise XilrlError(f"'{name}' is in a multiplexed message: give it a plain one")
        return _scaling(signal).variable(self._node in message.senders, signal.unit)

    def read(self, names: Sequence[str]) -> Reading:
        with self._link():
            for _ in range(_LONGEST_DRAIN):
                if (frame := self._bus.recv(0)) is None:
                    break
                if not (frame.is_error_frame or frame.is_remote_frame):
                    self._frames[frame.arbitration_id, frame.is_extended_id] = bytes(frame.data), time.perf_counter()
        values, oldest = np.full(len(names), np.nan), time.perf_counter()
        decoded: dict[str, dict[str, float]] = {}
        for index, name in enumerate(names):
            variable, (message, signal) = self.describe(name), self._signals[name]
            data, arrival = self._frames.get((message.frame_id, message.is_extended_frame), (b"", -math.inf))
            oldest = min(oldest, arrival)
            if len(data) >= message.length:
                if message.name not in decoded:
                    decoded[message.name] = message.decode(data, decode_choices=False)
                # Beyond the DBC's range lie the codes for "error" and "not available".
                slack = 0 if signal.is_float else abs(signal.scale) / 2
                if variable.low - slack <= (value := decoded[message.name][signal.name]) <= variable.high + slack:
                    values[index] = value
        return Reading(values, time.perf_counter() - oldest)

    def write(self, values: Mapping[str, float]) -> None:
        messages: dict[str, Any] = {}
        for name, value in {name: self.describe(name).saturate(value) for name, value in values.items()}.items():
            message, signal = self._signals[name]
            if message.name not in self._outgoing:
                self._outgoing[message.name] = {
                    other.name: _raw(other, other.initial or 0) for other in message.signals
                }
            self._outgoing[message.name][signal.name] = _raw(signal, value)
            messages.pop(message.name, None)  # A frame goes out in the place of its last signal.
            messages[message.name] = message
        with self._link():
            for message in messages.values():
                frame = can.Message(
                    arbitration_id=message.frame_id,
                    is_extended_id=message.is_extended_frame,
                    is_fd=message.is_fd,
                    data=message.encode(self._outgoing[message.name], scaling=False, strict=False),
                )
                self._bus.send(frame, _SEND_TIMEOUT_S)

    def close(self) -> None:
        with suppress(can.CanError, OSError):
            self._bus.shutdown()

    @contextmanager
    def _link(self) -> Iterator[None]:
        try:
            yield
        except (can.CanError, OSError) as error:
            raise LinkError(f"the CAN bus failed: {error!s:.200}") from None


@cache
def _scaling(signal: Any) -> Scaling:
    kind = "f" if signal.is_float else "i" if signal.is_signed else "u"
    limits = NO_LIMITS if signal.minimum is None else (signal.minimum, signal.maximum)
    try:
        return Scaling.of(kind, signal.length, signal.scale, signal.offset, limits)
    except ValueError as error:
        raise XilrlError(f"the signal '{signal.name}' cannot be used, since {error}: correct the DBC") from None


def _raw(signal: Any, value: float) -> float:
    raw = _scaling(signal).to_raw(np.array(value)).item()
    return raw if signal.is_float else int(raw)
