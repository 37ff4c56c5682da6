"""The frames of a CAN message that we send."""

from collections.abc import Iterator

import can
from can.util import dlc2len, len2dlc

from xilrl.minion.rigs.drivers.can_e2e import Protection
from xilrl.minion.rigs.drivers.can_message import Message, Signal


class Sender:
    """Raises a ValueError if the message cannot be sent."""

    def __init__(self, message: Message, protection: Protection | None) -> None:
        self._message, self._protection, self._raw = message, protection, message.start_values()
        self._filler, self._sent = b"\xff" if message.is_j1939 else b"\0", 0

    def fills(self, signal: Signal) -> bool:
        """Whether the signal's bits are ours to set, and not the caller's."""
        protected = self._protection.mask if self._protection else 0
        return signal.is_multiplexer or bool(signal.bits.mask(self._message.length) & protected)

    def shows(self, signal: Signal) -> bool:
        """Whether the signal is on the present page."""
        return all(any(int(self._raw[above]) in page for page in pages) for above, pages in signal.path())

    def set(self, signal: Signal, value: float) -> None:
        """It turns to the signal's page."""
        if not self.shows(signal):
            self._raw |= {above: pages[0].start for above, pages in signal.path()}
        self._raw[signal] = signal.to_raw(value)

    def content(self) -> bytes:
        data = self._filler * self._message.length
        for signal, raw in self._raw.items():
            if self.shows(signal):
                data = signal.encode(data, raw)
        return data

    def frames(self, content: bytes) -> Iterator[can.Message]:
        """A receiver rejects the frame with which our counter begins anew, so that one goes out twice."""
        message, protection = self._message, self._protection
        for _ in range(2 if protection and protection.counts[1:] and not self._sent else 1):
            if protection:
                counts = protection.counts
                content = protection.protect(content, counts.start + self._sent % (counts.stop - counts.start))
            self._sent += 1
            yield can.Message(
                arbitration_id=message.identifier,
                is_extended_id=message.is_extended,
                is_fd=message.is_fd,
                bitrate_switch=message.is_fd and message.bitrate_switch,
                data=content.ljust(dlc2len(len2dlc(message.length)), self._filler),
            )
