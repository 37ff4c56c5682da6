"""The virtual rig's side of XCP, without a socket. The gap's `[xcp]` says what kind of server it is."""

import random
import struct
import zlib

from xilrl.deploy.block import layout_id
from xilrl.virtual.machine import Machine
from xilrl.virtual.xcp_daq_lists import DaqLists
from xilrl.virtual.xcp_packets import CALIBRATION, DAQ, OK, Command, Error, packet_bytes

EPK_ADDRESS = 0x800
WORKING_PAGE = 1
_HEADER = struct.Struct("<HH")
_SEED_BYTES = 14  # Three packets on CAN.
_TRANSFERS = Command.UPLOAD, Command.SHORT_UPLOAD, Command.DOWNLOAD, Command.SHORT_DOWNLOAD
_CALIBRATING = Command.DOWNLOAD, Command.SHORT_DOWNLOAD, Command.SET_CAL_PAGE


def epk(machine: Machine) -> str:
    """The identifier of the build. It changes whenever an address does."""
    return f"xilrl virtual rig {layout_id(machine.policy):08x} {zlib.crc32(str(machine.layout.memory).encode()):08x}"


def compute_key(resource: int, seed: bytes) -> bytes:
    """The virtual rig's key. `resource` is 1 for calibration and 4 for DAQ."""
    return bytes(byte ^ resource for byte in reversed(seed))


class Ecu:
    """What outlasts a connection."""

    def __init__(self) -> None:
        self.page, self.random = 0, random.Random(0)
        self.client: XcpServer | None = None


class XcpServer:
    """One client's session. `hear` and `publish` frame its packets as Ethernet does."""

    greeting = b""

    def __init__(self, machine: Machine, ecu: Ecu | None = None) -> None:
        self._machine, self._ecu, self._kind = machine, ecu or Ecu(), machine.model.gap.xcp
        self._epk, self._packet = epk(machine).encode(), packet_bytes(self._kind)
        self._buffer = self._seed = self._unsent_seed = self._key = b""
        self._address = self._extension = self._counter = self._unlocking = 0
        self._end_session()

    def hear(self, data: bytes) -> bytes:
        self._buffer += data
        answers = []
        while len(self._buffer) >= _HEADER.size:
            if len(self._buffer) < (end := _HEADER.size + _HEADER.unpack_from(self._buffer)[0]):
                break
            answers += self.answer(self._buffer[_HEADER.size : end])
            self._buffer = self._buffer[end:]
        return b"".join(map(self.framed, answers))

    def publish(self) -> bytes:
        return b"".join(map(self.framed, self.sample()))

    def framed(self, packet: bytes) -> bytes:
        self._counter = (self._counter + 1) % 2**16
        return _HEADER.pack(len(packet), self._counter) + packet

    def answer(self, packet: bytes) -> list[bytes]:
        """One packet, or none."""
        heeded = packet and (self._connected or packet[0] == Command.CONNECT)
        if not heeded or self._machine.faults.silent(self._machine.ticks):
            return []
        try:
            return [self._answer(packet) if len(packet) <= self._packet else Error.CMD_SYNTAX]
        except (struct.error, IndexError):
            return [Error.CMD_SYNTAX]

    def sample(self) -> list[bytes]:
        """The packets of the DAQ lists."""
        return [] if self._machine.faults.silent(self._machine.ticks) else self._daq.sample()

    def _end_session(self) -> None:
        self._connected, self._locked = False, (CALIBRATION | DAQ) * self._kind.seed_and_key
        self._daq = DaqLists(self._read, self._packet, is_static=self._kind.daq == "static")

    def _answer(self, packet: bytes) -> bytes:
        command = packet[0]
        if command in (Command.SET_MTA, Command.SHORT_UPLOAD, Command.SHORT_DOWNLOAD):
            self._extension, self._address = struct.unpack_from("<BI", packet, 3)
        if command in _CALIBRATING and self._locked & CALIBRATION:
            return Error.ACCESS_LOCKED
        if command in _TRANSFERS:
            return self._transfer(packet)
        if command in DaqLists.COMMANDS and self._kind.daq != "none":
            return Error.ACCESS_LOCKED if self._locked & DAQ else self._daq.answer(packet)
        match command:
            case Command.CONNECT:
                return self._connect()
            case Command.DISCONNECT:
                self._end_session()
            case Command.GET_STATUS:
                return OK + bytes([0, self._locked, 0, 0, 0])
            case Command.SYNCH:
                return Error.CMD_SYNCH
            case Command.GET_SEED if self._kind.seed_and_key:
                return self._give_seed(is_first=not packet[1], resource=packet[2])
            case Command.UNLOCK if self._kind.seed_and_key:
                return self._unlock(packet[1], packet[2:])
            case Command.SET_CAL_PAGE if self._kind.pages:
                if packet[3] > WORKING_PAGE:
                    return Error.PAGE_NOT_VALID
                self._ecu.page = packet[3]
            case _ if command != Command.SET_MTA:
                return Error.CMD_UNKNOWN
        return OK

    def _connect(self) -> bytes:
        if self._ecu.client and (self._kind.one_client or self._kind.protocol != "tcp"):
            self._ecu.client._end_session()
        self._connected, self._ecu.client = True, self
        resources = CALIBRATION | DAQ * (self._kind.daq != "none")
        # Low byte first, addresses of bytes, version 1.
        return OK + struct.pack("<BBBHBB", resources, 0x00, self._packet, self._packet, 1, 1)

    def _give_seed(self, *, is_first: bool, resource: int) -> bytes:
        if is_first:
            self._seed = self._unsent_seed = self._ecu.random.randbytes(_SEED_BYTES * bool(self._locked & resource))
            self._unlocking, self._key = resource, b""
        rest, room = self._unsent_seed, self._packet - 2
        self._unsent_seed = rest[room:]
        return OK + bytes([len(rest)]) + rest[:room] if is_first or rest else Error.SEQUENCE

    def _unlock(self, remaining: int, part: bytes) -> bytes:
        if not self._seed:
            return Error.SEQUENCE
        self._key += part[:remaining]
        if remaining <= len(part):
            seed, self._seed = self._seed, b""
            if self._key != compute_key(self._unlocking, seed):
                self._end_session()
                return Error.ACCESS_LOCKED
            self._locked &= ~self._unlocking
        return OK + bytes([self._locked])

    def _transfer(self, packet: bytes) -> bytes:
        length, address = packet[1], self._address
        is_upload = packet[0] in (Command.UPLOAD, Command.SHORT_UPLOAD)
        content = packet[2 if packet[0] == Command.DOWNLOAD else 8 :]
        if length > (self._packet - 1 if is_upload else len(content)):
            return Error.OUT_OF_RANGE
        if is_upload and not self._extension and 0 <= (start := address - EPK_ADDRESS) < len(self._epk):
            self._address += length
            return OK + self._epk[start : start + length].ljust(length, b"\0")
        if (memory := self._read(self._extension, address, length)) is None:
            return Error.ACCESS_DENIED
        if not is_upload and self._kind.pages and self._ecu.page != WORKING_PAGE:
            return Error.WRITE_PROTECTED
        self._address += length
        if is_upload:
            return OK + memory
        memory[:] = content[:length]
        self._machine.written()
        return OK

    def _read(self, extension: int, address: int, length: int) -> memoryview | None:
        memory = self._machine.memory(address, length) if extension == self._kind.extension else None
        return None if memory is None else memory.data
