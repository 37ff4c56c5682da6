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
import numpy as np
from pydantic import Field, JsonValue

from xilrl.errors import XilrlError
from xilrl.minion.rigs.drivers.can_inbox import Frame, WatchedBus
from xilrl.minion.rigs.drivers.dbc import Dbc
from xilrl.minion.rigs.rig import LinkError, Reading, Rig, Variable
from xilrl.protocol.record import Settings

_SEND_TIMEOUT_S = 0.05
_FLOAT32_PRECISION = 2**-23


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
        self._node, self._dbc = settings.node, Dbc(folder / settings.dbc)
        self._signal = cache(self._dbc.signal)
        self._outgoing: dict[str, dict[str, float]] = {}
        """The raw numbers of the messages that we send."""
        self._proven: set[str] = set()
        """The signals that have been within their range."""
        # It warns of every frame that arrives in two pieces, and of each of its endless attempts to connect.
        logging.getLogger("can.interfaces.socketcand").setLevel(logging.ERROR)
        # Where python-can filters in software, a frame that it drops looks like an empty buffer.
        arguments: dict[str, Any] = {key: value for key, value in settings.bus.items() if key != "can_filters"}
        try:
            bus = can.Bus(ignore_config=True, **arguments)
        except (can.CanError, OSError) as error:
            raise LinkError(f"cannot open the CAN bus ({error}): check connection.bus and the adapter") from None
        except (TypeError, ValueError) as error:
            raise XilrlError(f"connection.bus does not suit python-can: {error}") from None
        self._bus = WatchedBus(bus, {(message.frame_id, message.is_extended_frame) for message in self._dbc.messages})

    def describe(self, name: str) -> Variable:
        message, entry, scaling = self._signal(name)
        if (ours := self._node in message.senders) and message.name not in self._outgoing:
            self._outgoing[message.name] = self._dbc.start_values(message)
        return scaling.variable(ours, entry.unit)

    def read(self, names: Sequence[str]) -> Reading:
        with self._link():
            frames = self._bus.newest()
        values, oldest = np.full(len(names), np.nan), time.perf_counter()
        decoded: dict[str, dict[str, float]] = {}
        for index, name in enumerate(names):
            message, entry, _ = self._signal(name)
            data, since = frames.get((message.frame_id, message.is_extended_frame), Frame())
            oldest = min(oldest, since)
            if len(data) >= message.length:
                if message.name not in decoded:
                    decoded[message.name] = message.decode(data, decode_choices=False, scaling=False)
                values[index] = self._physical(name, decoded[message.name][entry.name])
        return Reading(values, time.perf_counter() - oldest)

    def write(self, values: Mapping[str, float]) -> None:
        messages: dict[str, Any] = {}
        for name, value in {name: self._writable(name).saturate(value) for name, value in values.items()}.items():
            signal = self._signal(name)
            message = signal.message
            self._outgoing[message.name][signal.entry.name] = signal.to_raw(value)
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
            self._bus.close()

    def _writable(self, name: str) -> Variable:
        if not (variable := self.describe(name)).writable:
            raise XilrlError(f"'{name}' cannot be written: the DBC does not have {self._node} send its message")
        return variable

    def _physical(self, name: str, raw: float) -> float:
        signal = self._signal(name)
        scaling = signal.scaling
        value = raw * scaling.factor + scaling.offset
        # The sender rounds too, and may round outwards.
        slack = abs(scaling.factor) / 2 if scaling.whole else _FLOAT32_PRECISION * abs(value)
        if math.isfinite(value) and scaling.low - slack <= value <= scaling.high + slack:
            self._proven.add(name)
            return value
        if signal.is_code(raw):
            return math.nan
        # A signal that was in order may be so again, and the episode until now is worth keeping.
        raise (LinkError if name in self._proven else XilrlError)(
            f"'{name}' is {value:g}, beyond its range of {scaling.low:g} to {scaling.high:g} in the DBC: "
            "correct that range, or name the value in the signal's value table if it is an error code"
        )

    @contextmanager
    def _link(self) -> Iterator[None]:
        try:
            yield
        except (can.CanError, OSError) as error:
            raise LinkError(f"the CAN bus failed: {error!s:.200}") from None
