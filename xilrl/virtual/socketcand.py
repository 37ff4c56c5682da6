"""One connection to a CAN bus in socketcand's raw mode, without a socket."""

from abc import ABC, abstractmethod

_LONGEST_COMMAND = 300


class Socketcand(ABC):
    greeting = b"< hi >"
    _buffer = b""

    def hear(self, data: bytes) -> bytes:
        *commands, rest = (self._buffer + data).split(b">")
        self._buffer = rest[-_LONGEST_COMMAND:]
        return b"".join(self._answer(command.decode("ascii", "replace").split()[1:]) for command in commands)

    def _answer(self, words: list[str]) -> bytes:
        match words:
            case ["open", _] | ["rawmode"]:
                return b"< ok >"
            case ["send", identifier, _, *data]:
                try:
                    return self._receive(int(identifier, 16), bytes(int(byte, 16) for byte in data)) or b""
                except ValueError:
                    pass
        return b"< error unknown command >"

    @abstractmethod
    def _receive(self, identifier: int, data: bytes) -> bytes | None:
        """Returns the frames that answer this one, if any do."""
