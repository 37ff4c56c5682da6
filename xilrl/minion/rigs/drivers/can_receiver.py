"""The newest sound frame of each CAN message and page, and why there is none."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import can

from xilrl.minion.rigs.drivers.can_e2e import Protection
from xilrl.minion.rigs.drivers.can_j1939 import Address, Broadcasts, Packet
from xilrl.minion.rigs.drivers.can_message import Message, Signal

_MOST_PAGES = 4096
_RIVALRY_S = 5.0


class Frame(NamedTuple):
    data: bytes = b""
    since: float = -math.inf
    """On our clock. The frame is no older than this."""


class Stream:
    """One message's frames."""

    def __init__(self, message: Message, protection: Protection | None) -> None:
        self.message, self._protection = message, protection
        self.rejection = ""
        """Why its newest frame was not taken."""
        self._pages: dict[tuple[int, ...], Frame] = {}
        self._count: int | None = None
        self._sources: dict[Address, float] = {}

    def newest(self, signal: Signal) -> Frame:
        return next((frame for frame in reversed(self._pages.values()) if signal.is_in(frame.data)), Frame())

    def hear(self, data: bytes, since: float, origin: Address | None = None) -> None:
        self.rejection = self._rivalry(origin, since) if origin else ""
        if len(data) < self.message.length:
            self.rejection = f"it has {len(data)} bytes, and {self.message.length} in the DBC"
        if self.rejection:
            self._pages.clear()
            return
        data = data[: self.message.length]
        if not (rejection := self._damage(data)):
            self._pages.pop(page := self.message.page(data), None)
            self._pages[page] = Frame(data, since)
            if len(self._pages) > _MOST_PAGES:
                del self._pages[next(iter(self._pages))]
        self.rejection = rejection

    def _rivalry(self, origin: Address, since: float) -> str:
        """Two ECUs that send one parameter group must not take turns in a signal."""
        self._sources = {other: then for other, then in self._sources.items() if not since - then > _RIVALRY_S}
        self._sources[origin] = since
        if len(self._sources) == 1:
            return ""
        ways = " and ".join(f"from {way.source:#04x} to {way.destination:#04x}" for way in sorted(self._sources))
        return f"it is sent {ways}: choose one with connection.messages.{self.message.name}.id"

    def _damage(self, data: bytes) -> str:
        if not (protection := self._protection):
            return ""
        if not protection.is_intact(data):
            return f"its checksum is wrong in {data.hex(' ')}: check the profile and the data_id"
        if (count := protection.count(data)) is None:
            return ""
        last, self._count = self._count, count
        return protection.sequence_flaw(count, last)


class Receiver:
    def __init__(self, messages: Iterable[Message], protections: Mapping[Message, Protection]) -> None:
        self.streams = {message: Stream(message, protections.get(message)) for message in messages}
        self.frames = self.error_frames = 0
        """All that were on the bus, and the error frames since the last other one."""
        self._plain: dict[tuple[int, bool], Stream] = {}
        self._groups: defaultdict[int, list[tuple[Address, Stream]]] = defaultdict(list)
        self._broadcasts, self._heard = Broadcasts(), set[Address]()
        for message, stream in self.streams.items():
            if message.is_j1939:
                address = Address.of(message.identifier)
                self._groups[address.pgn].append((address, stream))
            else:
                self._plain[message.identifier, message.is_extended] = stream

    def hear(self, frame: can.Message, since: float) -> None:
        self.error_frames = self.error_frames + 1 if frame.is_error_frame else 0
        if frame.is_error_frame or frame.is_remote_frame:
            return
        self.frames += 1
        if stream := self._plain.get((frame.arbitration_id, frame.is_extended_id)):
            stream.hear(bytes(frame.data), since)
        elif frame.is_extended_id and self._groups:
            packet = self._broadcasts.assemble(Packet(Address.of(frame.arbitration_id), bytes(frame.data), since))
            if packet and packet.address.pgn in self._groups:
                self._heard.add(packet.address)
                for address, stream in self._groups[packet.address.pgn]:
                    if address.covers(packet.address):
                        stream.hear(packet.data, packet.since, address.way(packet.address))

    def absence(self, message: Message, signal: Signal) -> str:
        """Why a signal has never come."""
        if signal.multiplexer and self.streams[message].newest(next(signal.path())[0]).data:
            return f"{message.name} comes, but never with the page of {signal.name}"
        text, wanted = f"no frame of {message.name} ({message.identifier:#x}) has come", Address.of(message.identifier)
        if message.is_j1939 and (other := min((a for a in self._heard if a.pgn == wanted.pgn), default=None)):
            way = f"from {other.source:#04x} to {other.destination:#04x}"
            return f"{text}, but its parameter group is sent {way}: set connection.messages.{message.name}.id"
        return text
