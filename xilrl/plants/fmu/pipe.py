"""The messages between a plant and the process that runs its FMU: a kind, a length and a body."""

import struct
from typing import IO

RESET, STEP = 1, 2
"""Requests. A reset's body is JSON, and a step's is the inputs as doubles."""
VALUES, STOPPED, ERROR, UNLOADABLE = 3, 4, 5, 6
"""Replies. The first two carry the outputs as doubles, and the others a text."""

_HEADER = struct.Struct("<BI")
_MAX_BODY_BYTES = 2**24


def send(pipe: IO[bytes], kind: int, body: bytes) -> None:
    pipe.write(_HEADER.pack(kind, len(body)) + body)
    pipe.flush()


def receive(pipe: IO[bytes]) -> tuple[int, bytes]:
    """Raises EOFError if the other side is gone, or so damaged that it sends nonsense."""
    header = pipe.read(_HEADER.size)
    if len(header) == _HEADER.size:
        kind, size = _HEADER.unpack(header)
        if RESET <= kind <= UNLOADABLE and size <= _MAX_BODY_BYTES and len(body := pipe.read(size)) == size:
            return kind, body
    raise EOFError
