"""The virtual rig's CAN bus, in socketcand's raw mode, without a socket."""

import time
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np

from xilrl.virtual.can_frames import Message
from xilrl.virtual.layout import TICKS
from xilrl.virtual.machine import Machine
from xilrl.virtual.socketcand import Socketcand

_BUS_OFF = 0x40  # The class of a Linux error frame.
_LARGEST_DELTA = 2


class CanServer(Socketcand):
    """One connection. Its E2E is the library's own, and shares no code with the driver's."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._bus = machine, machine.can
        self._incoming = {message.identifier: message for message in self._bus.messages if not message.from_rig}
        self._quiet_until: int | None = None
        self._headers: dict[str, bytes] = {}
        """Of each message's last frame."""

    def publish(self) -> bytes:
        """This sample's frames."""
        machine, stamp = self._machine, time.time()  # As socketcand's, whatever the speed of the rig's own clock.
        if self._quiet_until is None or machine.ticks < self._quiet_until or machine.faults.silent(machine.ticks):
            return b""
        if self._suffers("bus_off"):
            return f"< error {_BUS_OFF:03X} {stamp:.6f} >".encode()
        lines = []
        for message in self._bus.messages:
            if message.from_rig and machine.ticks // TICKS % message.every == 0:
                # On J1939 it has a priority and an address that the DBC does not know.
                identifier = f"0C{message.data_id:04X}00" if self._bus.kind.j1939 else f"{message.identifier:03X}"
                lines += [f"< frame {identifier} {stamp:.6f} {data.hex().upper()} >" for data in self._frames(message)]
        return "".join(lines).encode()

    def _frames(self, message: Message) -> Iterator[bytearray]:
        size = self._bus.header_bytes
        for number, page in enumerate(message.pages):
            data = bytearray(message.length)
            data[size] = number
            for name, (form, start, *_) in (page.fields or {}).items():
                data[start : start + form.itemsize] = self._machine.variables[name].tobytes()[: form.itemsize]  # Wraps.
            if size:
                data[:size] = self._headers.get(message.name, bytes(size))
                self._e2e("protect")(data, message.data_id, increment_counter=not self._suffers("stuck_counter"))
                self._headers[message.name] = bytes(data[:size])
                data[-1] ^= self._suffers("bad_crc")
            yield data

    def _answer(self, words: list[str]) -> bytes:
        if words == ["rawmode"]:  # python-can takes a frame that arrives together with the reply for a part of it.
            self._quiet_until = self._machine.ticks + 2 * TICKS
        return super()._answer(words)

    def _receive(self, identifier: int, data: bytes) -> None:
        machine, message = self._machine, self._incoming.get(identifier)
        if (
            not message
            or len(data) != message.length
            or machine.faults.silent(machine.ticks)
            or self._suffers("bus_off")
        ):
            return
        number = data[self._bus.header_bytes] if len(message.pages) > 1 else 0
        if self._is_sound(message, data) and number < len(message.pages):
            page = message.pages[number]
            for name, raw in zip(page.names or (), np.frombuffer(data, page, 1)[0].item(), strict=True):
                factor, offset = machine.layout.scaling.get(name, (1, 0))
                machine.variables[name] = raw * factor + offset
            machine.written()

    def _is_sound(self, message: Message, data: bytes) -> bool:
        if not (size := self._bus.header_bytes):
            return True
        if not self._e2e("check")(bytearray(data), message.data_id):
            return False
        last, self._headers[message.name] = self._headers.get(message.name), data[:size]
        counts = 15 if self._bus.kind.e2e == 1 else 256
        return last is None or 0 < (data[size - 1] - last[-1]) % counts <= _LARGEST_DELTA

    def _e2e(self, verb: str) -> Any:
        profile = f"p{self._bus.kind.e2e:02}"
        return getattr(import_module(f"e2e.{profile}"), f"e2e_{profile}_{verb}")

    def _suffers(self, fault: str) -> bool:
        return bool(self._machine.faults.lasting(fault, self._machine.ticks))
