"""Making sure that only one process uses a run, a sweep, a spool or a rig."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from xilrl.errors import XilrlError

_PATIENCE_S = 1.0  # `is_held` takes the lock for an instant, and a predecessor may be just ending.


@contextmanager
def exclusive(lock: Path, complaint: str, error: type[XilrlError] = XilrlError) -> Iterator[None]:
    """The system frees the lock however the process ends."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock).acquire(timeout=_PATIENCE_S)
    except Timeout:
        raise error(complaint) from None
    with held:
        yield


def is_held(lock: Path) -> bool:
    try:
        with FileLock(lock, timeout=0):
            return False
    except Timeout:
        return True
    except PermissionError:  # Someone else's folder, or a read-only copy.
        return False
