"""The DAQ processor of the virtual rig's XCP server. It has one list, and one event: the sample."""

import struct
import time
from collections.abc import Callable

from xilrl.virtual.xcp_packets import OK, Command, Error

EVENT = "sample"
_FIRST_PID, _STAMP_BYTES = 0, 4
_MOST_ODTS, _STATIC_ENTRIES = 0x7C, 7
_TIMESTAMP, _MICROSECONDS = 0x10, 0x30
_Entry = tuple[int, int, int]
"""Extension, address and size."""


class DaqLists:
    COMMANDS = range(Command.ALLOC_ODT_ENTRY, Command.CLEAR_DAQ_LIST + 1)

    def __init__(self, read: Callable[[int, int, int], memoryview | None], packet: int, *, is_static: bool) -> None:
        self._read, self._packet, self._is_static = read, packet, is_static
        self._clear()

    def sample(self) -> list[bytes]:
        if not self._running:
            return []
        stamp = struct.pack("<I", round(time.perf_counter() * 1e6) % 2**32) * self._stamped
        odts = [b"".join(self._read(*entry) or b"" for entry in odt if entry) for odt in self._odts]
        return [bytes([_FIRST_PID + n]) + stamp * (n == 0) + odt for n, odt in enumerate(odts) if odt]

    def answer(self, packet: bytes) -> bytes:
        match packet[0]:
            case Command.GET_DAQ_PROCESSOR_INFO:  # Absolute ODT numbers, and any address extension in any entry.
                return OK + struct.pack("<BHHBB", _TIMESTAMP | (not self._is_static), 1, 1, 0, 0)
            case Command.GET_DAQ_RESOLUTION_INFO:
                return OK + struct.pack("<5BH", 1, self._packet - 1, 1, 0, _MICROSECONDS | _STAMP_BYTES, 1)
            case Command.GET_DAQ_LIST_INFO if self._is_static:  # For DAQ, at a fixed event.
                return OK + struct.pack("<3BH", 0x06, _MOST_ODTS, _STATIC_ENTRIES, 0)
            case Command.START_STOP_SYNCH:
                return self._start_or_stop(packet[1])
            case Command.CLEAR_DAQ_LIST | Command.FREE_DAQ:
                self._clear()
                return OK
        return Error.DAQ_ACTIVE if self._running else self._configure(packet)

    def _clear(self) -> None:
        self._odts: list[list[_Entry | None]] = [[None] * _STATIC_ENTRIES for _ in range(_MOST_ODTS * self._is_static)]
        self._running = self._selected = self._stamped = False
        self._pointer = 0, 0

    def _configure(self, packet: bytes) -> bytes:
        match packet[0], struct.unpack_from("<H", packet, 2)[0]:
            case Command.WRITE_DAQ, _:
                return self._write_entry(*struct.unpack_from("<BBI", packet, 2))
            case Command.ALLOC_DAQ, 1 if not self._is_static:
                pass
            case Command.ALLOC_ODT, 0 if not self._is_static and packet[4] <= _MOST_ODTS:
                self._odts = [[] for _ in range(packet[4])]
            case Command.ALLOC_ODT_ENTRY, 0 if not self._is_static and packet[5]:
                self._odts[packet[4]] = [None] * packet[5]
            case Command.SET_DAQ_PTR, 0:
                self._pointer = packet[4], packet[5]
            case Command.SET_DAQ_LIST_MODE, 0 if packet[4:8] == b"\0\0\1\0":  # Its event, each time, no priority.
                self._stamped = bool(packet[1] & _TIMESTAMP)
            case Command.START_STOP_DAQ_LIST, 0 if packet[1] == 2:
                self._selected = True
                return OK + bytes([_FIRST_PID])
            case _:
                return Error.OUT_OF_RANGE
        return OK

    def _write_entry(self, size: int, extension: int, address: int) -> bytes:
        if self._read(extension, address, size) is None:
            return Error.ACCESS_DENIED
        odt, entry = self._pointer
        self._odts[odt][entry], self._pointer = (extension, address, size), (odt, entry + 1)
        return OK

    def _start_or_stop(self, mode: int) -> bytes:
        if mode == 1 and self._running:
            return Error.DAQ_ACTIVE
        self._running, self._selected = mode == 1 and self._selected, False
        if any(len(packet) > self._packet for packet in self.sample()):
            self._running = False
            return Error.DAQ_CONFIG
        return OK
