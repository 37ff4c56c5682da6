"""Where signals lie in a CAN message, and on which of a multiplexed message's pages."""

import math
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from xilrl.minion.rigs.drivers.scaling import NO_LIMITS, Scaling, raw_range

CLASSIC_BYTES, FD_BYTES = 8, 64
_FLOATS = {32: "<f", 64: "<d"}
_FLOAT32_PRECISION = 2**-23


class Bits(NamedTuple):
    start: int
    """As in a DBC: the least significant bit if little-endian, and otherwise the most significant."""
    length: int
    order: Literal["little", "big"] = "little"

    def shift(self, size: int) -> int:
        """In `size` bytes that are read as one number."""
        return self.start if self.order == "little" else 8 * size - (self.start ^ 7) - self.length

    def fits(self, size: int) -> bool:
        return self.length > 0 and 0 <= self.shift(size) <= 8 * size - self.length

    def get(self, data: bytes) -> int:
        return int.from_bytes(data, self.order) >> self.shift(len(data)) & (1 << self.length) - 1

    def put(self, data: bytes, pattern: int) -> bytes:
        change = (self.get(data) ^ pattern & (1 << self.length) - 1) << self.shift(len(data))
        return (int.from_bytes(data, self.order) ^ change).to_bytes(len(data), self.order)

    def mask(self, size: int) -> int:
        return int.from_bytes(self.put(bytes(size), -1), "little")


@dataclass(eq=False)
class Signal:
    name: str
    bits: Bits
    kind: str = "u"
    """numpy's letter."""
    factor: float = 1.0
    offset: float = 0.0
    limits: tuple[float, float] = NO_LIMITS
    unit: str = ""
    is_multiplexer: bool = False
    multiplexer: "Signal | None" = None
    pages: list[range] = field(default_factory=list)
    """The multiplexer's raw numbers with which the signal is there."""
    codes: Mapping[float, str] = field(default_factory=dict)
    """Its value table."""
    start_value: float | None = None
    flaw: str = ""

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.of(self.kind, self.bits.length, self.factor, self.offset, self.limits)

    def path(self) -> Iterator[tuple["Signal", list[range]]]:
        """Each multiplexer above it, and the pages that lead here."""
        if self.multiplexer:
            yield from self.multiplexer.path()
            yield self.multiplexer, self.pages

    def is_in(self, data: bytes) -> bool:
        return all(any(above.bits.get(data) in page for page in pages) for above, pages in self.path())

    def excludes(self, other: "Signal") -> bool:
        """Whether no frame has both."""
        theirs = dict(other.path())
        return any(
            not any(a.start < b.stop and b.start < a.stop for a in pages for b in theirs[above])
            for above, pages in self.path()
            if above in theirs
        )

    def decode(self, data: bytes) -> float:
        """Gives the raw number."""
        pattern, length = self.bits.get(data), self.bits.length
        if self.kind == "f":
            return float(struct.unpack(_FLOATS[length], pattern.to_bytes(length // 8, "little"))[0])
        return pattern - (1 << length) if self.kind == "i" and pattern >> length - 1 else pattern

    def encode(self, data: bytes, raw: float) -> bytes:
        pattern = int.from_bytes(struct.pack(_FLOATS[self.bits.length], raw), "little") if self.kind == "f" else raw
        return self.bits.put(data, int(pattern))

    def to_raw(self, value: float) -> float:
        return float(self.scaling.to_raw(np.array(value)))

    def physical(self, raw: float) -> float | None:
        """None beyond the range."""
        scaling, value = self.scaling, raw * self.factor + self.offset
        # The sender rounds too, and may round outwards.
        slack = abs(self.factor) / 2 if scaling.whole else _FLOAT32_PRECISION * abs(value)
        return value if math.isfinite(value) and scaling.low - slack <= value <= scaling.high + slack else None

    def is_code(self, raw: float) -> bool:
        """Whether a raw number beyond the range is how senders say "error" or "not available"."""
        if self.kind == "f":
            return not math.isfinite(raw) or raw in self.codes
        least, most = raw_range(self.kind, self.bits.length)
        reserved = max(2, 5 * 2**self.bits.length // 256)  # From 0xFB in the top byte, as in J1939.
        return raw < least + 2 or raw > most - reserved or raw == -1 or raw in self.codes


@dataclass(eq=False)
class Message:
    name: str
    identifier: int = 0
    is_extended: bool = False
    length: int = 0
    senders: list[str] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)
    is_j1939: bool = False
    is_fd: bool = False
    bitrate_switch: bool = False
    cycle_s: float = 0.0
    protected_by: str = ""
    """An attribute which says that it has a counter or a checksum."""
    flaw: str = ""
    """What spoils all of its signals."""

    @cached_property
    def multiplexers(self) -> list[Signal]:
        return [signal for signal in self.signals if signal.is_multiplexer and not signal.flaw]

    @property
    def is_multipacket(self) -> bool:
        return self.length > CLASSIC_BYTES and not self.is_fd

    def page(self, data: bytes) -> tuple[int, ...]:
        return tuple(signal.bits.get(data) for signal in self.multiplexers if signal.is_in(data))

    def rounds(self, signal: Signal) -> int:
        """One in how many frames has the signal, if the pages take turns."""
        return math.prod(
            len({page for other in self.signals if other.multiplexer is above for page in other.pages})
            for above, _ in signal.path()
        )

    def start_values(self) -> dict[Signal, float]:
        """The raw number of each signal until it is written. Raises a ValueError if the message cannot be sent."""
        if self.is_multipacket:
            raise ValueError("its message needs J1939's transport protocol, which the driver only receives")
        if flawed := next((signal for signal in self.signals if signal.flaw), None):
            raise ValueError(f"'{self.name}.{flawed.name}' would go out with it, and {flawed.flaw}")
        return {signal: self._start_value(signal) for signal in self.signals}

    def _start_value(self, signal: Signal) -> float:
        """One beyond the range stays as it is: it says "not available", and the range's end would be a command."""
        least, most = raw_range(signal.kind, signal.bits.length)
        if (raw := signal.start_value) is None:
            return most if self.is_j1939 and signal.kind == "u" else signal.to_raw(0.0)
        if signal.kind == "i" and most < raw < 2**signal.bits.length:  # Given as the pattern of its bits.
            raw -= 2**signal.bits.length
        if not (least <= raw <= most and (signal.kind == "f" or raw == int(raw))):
            raise ValueError(
                f"'{self.name}.{signal.name}' cannot hold its start value {raw:g}: "
                "give its GenSigStartValue as a raw number"
            )
        return raw
