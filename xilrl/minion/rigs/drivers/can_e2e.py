"""A CAN message's rolling counter and checksum, as in AUTOSAR's end-to-end (E2E) protection."""

from collections.abc import Callable
from functools import reduce
from operator import xor
from typing import Annotated, Literal, NamedTuple

import e2e
from pydantic import Field, PositiveInt

from xilrl.errors import suggest
from xilrl.minion.rigs.drivers.can_message import Bits, Message
from xilrl.protocol.record import Settings

_Byte = Annotated[int, Field(ge=0, le=255)]


class E2eOptions(Settings):
    profile: Literal[1, 2, 4, 5, 6, 7, 11, 22, "crc8", "sum", "xor"] | None = None
    """Unset: a counter alone."""
    crc: str | None = None
    counter: str | None = None
    """Signals of the message. An AUTOSAR profile knows where the counter lies beside the CRC."""
    data_id: Annotated[int, Field(ge=0)] | Annotated[list[_Byte], Field(min_length=16, max_length=16)] | None = None
    data_id_mode: Literal["both", "low", "alt", "nibble"] = "both"
    max_delta: PositiveInt = 2
    """How far the counter may advance from one frame to the next. 1 allows no lost frame."""


class _Header(NamedTuple):
    """Of an AUTOSAR profile, in bytes."""

    size: int
    crc_at: int
    crc_size: int
    counter: Bits
    counts: int
    data_id_bits: int
    """0 for a list with a byte for each count."""
    protect: Callable[..., None] | None = None
    """None where one byte of CRC and the counter may lie anywhere."""


_HEADERS: dict[object, _Header] = {
    **dict.fromkeys((1, 11), _Header(2, 0, 1, Bits(8, 4), 15, 16)),
    **dict.fromkeys((2, 22), _Header(2, 0, 1, Bits(8, 4), 16, 0)),
    4: _Header(12, 8, 4, Bits(23, 16, "big"), 2**16, 32, e2e.p04.e2e_p04_protect),
    5: _Header(3, 0, 2, Bits(16, 8), 2**8, 16, e2e.p05.e2e_p05_protect),
    6: _Header(5, 0, 2, Bits(32, 8), 2**8, 16, e2e.p06.e2e_p06_protect),
    7: _Header(20, 0, 8, Bits(103, 32, "big"), 2**32, 32, e2e.p07.e2e_p07_protect),
}
_CHECKSUMS: dict[object, Callable[[bytes], int]] = {
    "crc8": e2e.crc.calculate_crc8,  # SAE J1850.
    "sum": lambda data: sum(data) % 256,
    "xor": lambda data: reduce(xor, data, 0),
}


class Protection:
    """Raises a ValueError if the options do not suit the message."""

    def __init__(self, message: Message, options: E2eOptions) -> None:
        self._message, self._options, self._header = message, options, _HEADERS.get(options.profile)
        if (options.profile is None) != (options.crc is None) or not (options.crc or options.counter):
            raise ValueError("it needs a profile together with the crc signal, or a counter signal")
        self._check_data_id()
        self._crc_at = self._locate_crc(options.crc) if options.crc else 0
        self._offset = self._crc_at - (self._header.crc_at if self._header else 0)
        self._counter, self.counts = self._locate_counter()
        self._nibble = None
        if self._counter and options.data_id_mode == "nibble":  # The other half of the counter's byte.
            self._nibble = self._counter._replace(start=self._counter.start ^ 4)
        whole = self._header.size if self._header and self._header.protect else int(bool(options.crc))
        fields = [bits for bits in (Bits(8 * self._offset, 8 * whole), self._counter, self._nibble) if bits and bits[1]]
        if not all(bits.fits(message.length) for bits in fields):
            raise ValueError(f"the header of profile {options.profile} does not fit around {options.crc}")
        self.mask = reduce(int.__or__, (bits.mask(message.length) for bits in fields))
        """The bits that it fills."""
        self.protect(bytes(message.length), self.counts.start)  # The library has its own limits on the length.

    def protect(self, data: bytes, count: int) -> bytes:
        options, at = self._options, self._crc_at
        if self._counter:
            data = self._counter.put(data, count)
        if self._nibble and isinstance(options.data_id, int):
            data = self._nibble.put(data, options.data_id >> 8)
        if self._header and self._header.protect:
            self._header.protect(
                filled := bytearray(data), options.data_id, offset=self._offset, increment_counter=False
            )
            return bytes(filled)
        if options.profile is None:
            return data
        return data[:at] + bytes([self._checksum(data[:at] + data[at + 1 :], count)]) + data[at + 1 :]

    def count(self, data: bytes) -> int | None:
        return self._counter.get(data) if self._counter else None

    def is_intact(self, data: bytes) -> bool:
        return self.protect(data, self.count(data) or 0) == data

    def sequence_flaw(self, count: int, last: int | None) -> str:
        if count not in self.counts:
            return f"its counter is {count}, and may be {self.counts[0]} to {self.counts[-1]}"
        if last is None or 0 < (count - last) % (self.counts.stop - self.counts.start) <= self._options.max_delta:
            return ""
        return f"its counter stands still at {count}" if count == last else f"its counter jumped from {last} to {count}"

    def _checksum(self, rest: bytes, count: int) -> int:
        data_id = self._options.data_id
        if data_id is None:
            return _CHECKSUMS[self._options.profile](rest)
        if isinstance(data_id, list):
            return e2e.crc.calculate_crc8_h2f(rest + bytes([data_id[count]]))
        low, high = both = data_id.to_bytes(2, "little")
        used = {"both": both, "low": [low], "alt": [high if count % 2 else low], "nibble": [low, 0]}
        # SAE J1850's polynomial, but from 0 and with no final inversion.
        return e2e.crc.calculate_crc8(bytes(used[self._options.data_id_mode]) + rest, 0xFF, False) ^ 0xFF

    def _check_data_id(self) -> None:
        profile, data_id, mode = self._options.profile, self._options.data_id, self._options.data_id_mode
        if mode != "both" and not (profile == 1 or (profile == 11 and mode == "nibble")):
            raise ValueError(f"profile {profile} has no data_id_mode '{mode}'")
        if not self._header:
            if data_id is not None:
                raise ValueError("only an AUTOSAR profile has a data_id")
        elif not (bits := 12 if mode == "nibble" else self._header.data_id_bits):
            if not isinstance(data_id, list):
                raise ValueError(f"profile {profile} needs a list of 16 bytes as its data_id")
        elif not isinstance(data_id, int) or data_id >> bits:
            raise ValueError(f"profile {profile} needs a data_id of up to {bits} bits")

    def _locate_crc(self, name: str) -> int:
        size, mask = self._header.crc_size if self._header else 1, self._bits(name).mask(self._message.length)
        first = mask.bit_length() // 8 - size
        if first < 0 or mask != (256**size - 1) << 8 * first:
            raise ValueError(f"the checksum of profile {self._options.profile} fills {size} whole bytes, unlike {name}")
        return first

    def _locate_counter(self) -> tuple[Bits | None, range]:
        name, header, size = self._options.counter, self._header, self._message.length
        if not header:
            if not name:
                return None, range(1)
            bits, scaling = self._bits(name), next(s for s in self._message.signals if s.name == name).scaling
            if not (scaling.whole and 0 <= scaling.raw_low < scaling.raw_high):
                raise ValueError(f"{name} cannot count: it needs whole numbers from 0 up")
            return bits, range(int(scaling.raw_low), int(scaling.raw_high) + 1)
        usual = header.counter._replace(start=header.counter.start + 8 * self._offset)
        if not name:
            return usual, range(header.counts)
        bits = self._bits(name)
        if bits.length != usual.length or (
            header.protect and not (usual.fits(size) and usual.mask(size) == bits.mask(size))
        ):
            raise ValueError(f"{name} does not have the size or the place of profile {self._options.profile}'s counter")
        return usual if header.protect else bits, range(header.counts)

    def _bits(self, name: str) -> Bits:
        signals = {signal.name: signal for signal in self._message.signals}
        if name not in signals:
            raise ValueError(f"the message has no signal '{name}': {suggest(name, signals):.300}")
        if signals[name].flaw or signals[name].multiplexer or self._options.crc == self._options.counter:
            raise ValueError(f"{name} cannot be used, since {signals[name].flaw or 'it needs bits of its own'}")
        return signals[name].bits
