"""SAE J1939-21: what an identifier means, and messages that are broadcast in several packets."""

from typing import NamedTuple, Self

_NULL, _GLOBAL = 0xFE, 0xFF
_FIRST_BROADCAST_FORMAT = 0xF0
_CONNECTION_MANAGEMENT, _DATA_TRANSFER = 0xEC00, 0xEB00
_BROADCAST_ANNOUNCEMENT = 32
_PACKET_BYTES = 7


class Address(NamedTuple):
    """An identifier without its priority, which a sender may choose."""

    pgn: int
    source: int
    destination: int

    @classmethod
    def of(cls, identifier: int) -> Self:
        pgn, source = identifier >> 8 & 0x3FFFF, identifier & 0xFF
        if pgn >> 8 & 0xFF >= _FIRST_BROADCAST_FORMAT:
            return cls(pgn, source, _GLOBAL)
        return cls(pgn & ~0xFF, source, pgn & 0xFF)

    def covers(self, heard: "Address") -> bool:
        """A DBC says "any" with the null address."""
        to_it = self.destination == _NULL or heard.destination in (self.destination, _GLOBAL)
        return self.pgn == heard.pgn and self.source in (_NULL, _GLOBAL, heard.source) and to_it

    def way(self, heard: "Address") -> "Address":
        """What tells the senders that it covers apart. To be sent to us, and to be sent to all, is the same."""
        return heard if self.destination == _NULL else heard._replace(destination=self.destination)


class Packet(NamedTuple):
    address: Address
    data: bytes
    since: float


class Broadcasts:
    """The transport protocol's broadcasts (BAM). A source has one under way at a time."""

    def __init__(self) -> None:
        self._open: dict[int, tuple[Packet, int]] = {}

    def assemble(self, packet: Packet) -> Packet | None:
        """Gives a whole message, which is as old as its announcement. Any other packet passes through."""
        address, data, since = packet
        if address.pgn not in (_CONNECTION_MANAGEMENT, _DATA_TRANSFER) or address.destination != _GLOBAL:
            return packet
        begun, size = self._open.pop(address.source, (None, 0))
        if len(data) <= _PACKET_BYTES:
            return None
        if address.pgn == _CONNECTION_MANAGEMENT:
            if data[0] == _BROADCAST_ANNOUNCEMENT:
                announced = address._replace(pgn=int.from_bytes(data[5:8], "little"))
                self._open[address.source] = Packet(announced, b"", since), int.from_bytes(data[1:3], "little")
        elif begun and data[0] == len(begun.data) // _PACKET_BYTES + 1:
            begun = begun._replace(data=(begun.data + data[1:8])[:size])
            if len(begun.data) == size:
                return begun
            self._open[address.source] = begun, size
        return None
