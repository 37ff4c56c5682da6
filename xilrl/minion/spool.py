"""Costly results and the rig time that they took, kept on the minion's disk until the master has them on its own."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Lock

from xilrl.disk import sealed, unsealed, write_atomically
from xilrl.minion.meter import MeterFile, read_meter
from xilrl.protocol.messages import MalformedMessageError, Tally, decode

log = logging.getLogger(__name__)

_SEALED, _PLAIN, _METER = ".sealed.msgpack", ".msgpack", ".meter"


class Spool:
    """Files named `<result>_<job>`: the message that delivers each result, and on a rig its meter.

    A meter without a result to deliver is lost time. Both have one id, so the master books only one of them.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = Lock()
        self._jobs = dict(map(_named, sorted(folder.glob(f"[!.]*_*{_PLAIN}"))))
        self._unwritten: dict[str, bytes] = {}
        self._tallies: dict[str, Tally] = {}
        self._running: tuple[Tally, MeterFile] | None = None
        for path in sorted(folder.glob(f"[!.]*_*{_METER}")):
            result, job = _named(path)
            self._settle(Tally(id=result, job=job, spent=read_meter(path)))

    def jobs(self) -> dict[str, str]:
        """The job of each result."""
        with self._lock:
            return dict(self._jobs)

    def running(self) -> Tally | None:
        """The meter of the job that is being driven, once that has taken any time."""
        if (running := self._running) is None or not (spent := running[1].spent).total_s:
            return None
        return running[0].replace(spent=spent)

    def lost(self) -> tuple[Tally, ...]:
        with self._lock:
            return tuple(tally for result, tally in self._tallies.items() if result not in self._jobs)

    @contextmanager
    def metering(self, result: str, job: str) -> Iterator[MeterFile]:
        """What the meter shows at the end of the block is lost, unless the result was `put` within it."""
        meter = MeterFile(self._path(result, job, _METER))
        self._running = (tally := Tally(id=result, job=job, spent=meter.spent)), meter
        try:
            yield meter
        finally:
            self._running = None
            meter.close()
            self._settle(tally.replace(spent=meter.spent))

    def put(self, result: str, job: str, message: bytes) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self._path(result, job, _SEALED), sealed(message))
        except OSError as error:
            log.error("Cannot spool to %s (%s). The episode waits in memory only.", self._folder, error.strerror)
            self._unwritten[result] = message
        with self._lock:
            self._jobs[result] = job

    def get(self, result: str) -> bytes | None:
        if result in self._unwritten or result not in self._jobs:
            return self._unwritten.get(result)
        path, plain = (self._path(result, self._jobs[result], ending) for ending in (_SEALED, _PLAIN))
        try:
            message = (path := plain).read_bytes() if plain.exists() else unsealed(path.read_bytes())
            decode(message)
        except (OSError, ValueError, MalformedMessageError) as error:
            # Offering it for ever would keep the master waiting for ever.
            log.error("Cannot deliver %s, so its job will be run again: %s", path, error)
            with self._lock:
                del self._jobs[result]
            return None
        return message

    def remove(self, result: str) -> None:
        self._unwritten.pop(result, None)
        with self._lock:
            self._jobs.pop(result, None)
            self._tallies.pop(result, None)
        self._delete(result, _METER, _PLAIN)

    def _settle(self, tally: Tally) -> None:
        if tally.spent.total_s:
            with self._lock:
                self._tallies[tally.id] = tally
        else:
            self._delete(tally.id, _METER)

    def _delete(self, result: str, *endings: str) -> None:
        for path in (path for ending in endings for path in self._folder.glob(f"{result}_*{ending}")):
            with suppress(OSError):  # It is offered again after a restart, and the master knows it.
                path.unlink()

    def _path(self, result: str, job: str, ending: str) -> Path:
        return self._folder / f"{result}_{job}{ending}"


def _named(path: Path) -> tuple[str, str]:
    result, _, job = path.name.partition(".")[0].partition("_")
    return result, job
