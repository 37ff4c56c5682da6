"""The rig time that a job has taken so far, in a file that survives `kill -9`."""

import logging
import mmap
import struct
from contextlib import suppress
from pathlib import Path

from xilrl.disk import sealed, unsealed, write_atomically
from xilrl.protocol.timing import RigTime

log = logging.getLogger(__name__)

_PURPOSES = tuple(RigTime.model_fields)
_LAYOUT = struct.Struct(f"<{len(_PURPOSES)}d")


def _packed(spent: RigTime) -> bytes:
    return sealed(_LAYOUT.pack(*(getattr(spent, purpose) for purpose in _PURPOSES)))


_SIZE = len(_packed(RigTime()))


class MeterFile:
    """It is mapped into memory, so the real-time loop never waits for a disk.

    The reading stands in it twice, because a kill may tear one.
    """

    def __init__(self, path: Path) -> None:
        self.spent = RigTime()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, 2 * _packed(self.spent))
            with path.open("r+b") as file:
                self._memory = mmap.mmap(file.fileno(), 0)
        except OSError as error:
            log.error("Cannot write to %s (%s). The rig's time is kept in memory only.", path.parent, error.strerror)
            self._memory = mmap.mmap(-1, 2 * _SIZE)

    def __call__(self, spent: RigTime) -> None:
        self.spent, reading = spent, _packed(spent)
        self._memory[:_SIZE] = reading
        self._memory[_SIZE:] = reading

    def close(self) -> None:
        self._memory.close()


def read_meter(path: Path) -> RigTime:
    for start in (0, _SIZE):
        with suppress(OSError, ValueError, struct.error):
            seconds = _LAYOUT.unpack(unsealed(path.read_bytes()[start : start + _SIZE]))
            return RigTime(**dict(zip(_PURPOSES, seconds, strict=True)))
    log.error("%s is damaged, so the rig time in it cannot be booked.", path)
    return RigTime()
