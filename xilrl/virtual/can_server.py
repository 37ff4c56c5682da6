"""The virtual rig's CAN bus, in socketcand's raw mode, without a socket."""

import time

import numpy as np

from xilrl.virtual.layout import TICKS
from xilrl.virtual.machine import Machine

_LONGEST_COMMAND = 200


class CanServer:
    """One connection."""

    greeting = b"< hi >"

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._incoming = {frame.identifier: frame for frame in machine.layout.frames if not frame.from_rig}
        self._buffer = b""
        self._quiet_until: int | None = None

    def hear(self, data: bytes) -> bytes:
        *commands, rest = (self._buffer + data).split(b">")
        self._buffer = rest[-_LONGEST_COMMAND:]
        return b"".join(self._answer(command.decode("ascii", "replace").split()[1:]) for command in commands)

    def publish(self) -> bytes:
        """This sample's frames."""
        machine = self._machine
        if self._quiet_until is None or machine.ticks < self._quiet_until or machine.faults.silent(machine.ticks):
            return b""
        lines, stamp = [], time.time()  # As socketcand's, whatever the speed of the rig's own clock.
        for frame in machine.layout.frames:
            if frame.from_rig:
                data = b"".join(
                    machine.variables[name].tobytes()[: frame.content[name].itemsize]  # A counter wraps.
                    for name in frame.content.names or ()
                )
                lines.append(f"< frame {frame.identifier:03X} {stamp:.6f} {data.hex().upper()} >")
        return "".join(lines).encode()

    def _answer(self, words: list[str]) -> bytes:
        match words:
            case ["open", _]:
                return b"< ok >"
            case ["rawmode"]:
                # python-can takes a frame that arrives together with this reply for a part of it.
                self._quiet_until = self._machine.ticks + 2 * TICKS
                return b"< ok >"
            case ["send", identifier, _, *data]:
                try:
                    self._receive(int(identifier, 16), bytes(int(byte, 16) for byte in data))
                    return b""
                except ValueError:
                    pass
        return b"< error unknown command >"

    def _receive(self, identifier: int, data: bytes) -> None:
        machine, frame = self._machine, self._incoming.get(identifier)
        if frame and len(data) == frame.content.itemsize and not machine.faults.silent(machine.ticks):
            for name, raw in zip(frame.content.names or (), np.frombuffer(data, frame.content)[0].item(), strict=True):
                factor, offset = machine.layout.scaling.get(name, (1, 0))
                machine.variables[name] = raw * factor + offset
            machine.written()
