"""The virtual rig's side of XCP on TCP: the commands for polling and calibration, without a socket."""

import struct
import zlib

from xilrl.deploy.block import layout_id
from xilrl.virtual.machine import Machine

EPK_ADDRESS = 0x800
_HEADER = struct.Struct("<HH")
_MAX_CTO = 255
_CONNECT, _DISCONNECT, _GET_STATUS, _SYNCH = 0xFF, 0xFE, 0xFD, 0xFC
_SET_MTA, _UPLOAD, _SHORT_UPLOAD, _DOWNLOAD, _SHORT_DOWNLOAD = 0xF6, 0xF5, 0xF4, 0xF0, 0xED
_OK = b"\xff"
_CMD_SYNCH, _CMD_UNKNOWN, _CMD_SYNTAX, _OUT_OF_RANGE, _ACCESS_DENIED = (
    bytes([0xFE, code]) for code in (0x00, 0x20, 0x21, 0x22, 0x24)
)


def epk(machine: Machine) -> str:
    """The identifier of the build. It changes whenever an address does."""
    return f"xilrl virtual rig {layout_id(machine.policy):08x} {zlib.crc32(str(machine.layout.memory).encode()):08x}"


class XcpServer:
    """One connection."""

    greeting = b""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._epk = machine, epk(machine).encode()
        self._buffer = b""
        self._connected = False
        self._address = self._counter = 0

    def hear(self, data: bytes) -> bytes:
        self._buffer += data
        answers = b""
        while len(self._buffer) >= _HEADER.size:
            if len(self._buffer) < (end := _HEADER.size + _HEADER.unpack_from(self._buffer)[0]):
                break
            packet, self._buffer = self._buffer[_HEADER.size : end], self._buffer[end:]
            if not packet or not (self._connected or packet[0] == _CONNECT):
                continue
            if self._machine.faults.silent(self._machine.ticks):
                continue
            try:
                answer = self._answer(packet)
            except (struct.error, IndexError):
                answer = _CMD_SYNTAX
            self._counter = (self._counter + 1) % 2**16
            answers += _HEADER.pack(len(answer), self._counter) + answer
        return answers

    def publish(self) -> bytes:
        return b""

    def _answer(self, packet: bytes) -> bytes:
        command = packet[0]
        if command in (_SET_MTA, _SHORT_UPLOAD, _SHORT_DOWNLOAD):
            (self._address,) = struct.unpack_from("<I", packet, 4)
        if command in (_UPLOAD, _SHORT_UPLOAD):
            return self._transfer(packet[1], None)
        if command in (_DOWNLOAD, _SHORT_DOWNLOAD):
            return self._transfer(packet[1], packet[2 if command == _DOWNLOAD else 8 :])
        if command == _CONNECT:  # Calibration only, low byte first, addresses of bytes, version 1.
            self._connected = True
            return _OK + struct.pack("<BBBHBB", 0x01, 0x00, _MAX_CTO, _MAX_CTO, 1, 1)
        self._connected = command != _DISCONNECT
        fixed = {_SET_MTA: _OK, _DISCONNECT: _OK, _GET_STATUS: _OK + bytes(5), _SYNCH: _CMD_SYNCH}
        return fixed.get(command, _CMD_UNKNOWN)

    def _transfer(self, length: int, content: bytes | None) -> bytes:
        if length >= _MAX_CTO or (content is not None and len(content) < length):
            return _OUT_OF_RANGE
        if content is None and 0 <= (start := self._address - EPK_ADDRESS) < len(self._epk):
            self._address += length
            return _OK + self._epk[start : start + length].ljust(length, b"\0")
        if (memory := self._machine.memory(self._address, length)) is None:
            return _ACCESS_DENIED
        self._address += length
        if content is None:
            return _OK + memory.tobytes()
        memory.data[:] = content[:length]
        self._machine.written()
        return _OK
