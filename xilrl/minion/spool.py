"""Costly results, kept on the minion's disk until the master has them on its own."""

import logging
from pathlib import Path
from threading import Lock

from xilrl.disk import write_atomically
from xilrl.protocol.messages import MalformedMessageError, decode

log = logging.getLogger(__name__)


class Spool:
    """A file `<result>_<job>.msgpack` for each result, holding the message that delivers it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = Lock()
        names = (path.stem.partition("_") for path in sorted(folder.glob("[!.]*_*.msgpack")))
        self._jobs = {result: job for result, _, job in names}
        self._unwritten: dict[str, bytes] = {}

    def jobs(self) -> dict[str, str]:
        """The job of each result."""
        with self._lock:
            return dict(self._jobs)

    def put(self, result: str, job: str, message: bytes) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self._path(result, job), message)
        except OSError as error:
            log.error("Cannot spool to %s (%s). The episode waits in memory only.", self._folder, error.strerror)
            self._unwritten[result] = message
        with self._lock:
            self._jobs[result] = job

    def get(self, result: str) -> bytes | None:
        if result in self._unwritten or result not in self._jobs:
            return self._unwritten.get(result)
        path = self._path(result, self._jobs[result])
        try:
            message = path.read_bytes()
            decode(message)
        except (OSError, MalformedMessageError) as error:
            # Offering it for ever would keep the master waiting for ever.
            log.error("Cannot deliver %s, so its job will be run again: %s", path, error)
            self._forget(result)
            return None
        return message

    def remove(self, result: str) -> None:
        written = result not in self._unwritten
        if (job := self._forget(result)) and written:
            self._path(result, job).unlink(missing_ok=True)

    def _forget(self, result: str) -> str | None:
        self._unwritten.pop(result, None)
        with self._lock:
            return self._jobs.pop(result, None)

    def _path(self, result: str, job: str) -> Path:
        return self._folder / f"{result}_{job}.msgpack"
