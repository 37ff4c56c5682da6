"""Keeping a trial's run folder in two places, so that the nodes of a cluster need no shared disk.

The trial works in a scratch copy and sends home what changes. If its node is lost, it goes on elsewhere from that.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from xilrl.disk import write_atomically

Files = Mapping[str, bytes]
"""By their path in the run folder."""

_NEVER_SENT_HOME = ("config.toml", "run.json", "master.lock", "pause")
_SENT_LAST = ("status.json", "report.html")
"""At home a running run would look killed, since no master holds its lock. And the page is large."""


class Depot:
    """At home: an actor on the machine that has the sweep's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def fetch(self, trial: str) -> Files:
        return {name: (self._folder / trial / name).read_bytes() for name in _stamps(self._folder / trial)}

    def store(self, trial: str, changed: Files, removed: Sequence[str]) -> None:
        _write(self._folder / trial, changed)
        for name in removed:
            (self._folder / trial / name).unlink(missing_ok=True)


class Syncer:
    """On the trial's node."""

    def __init__(self, folder: Path, files: Files, send: Callable[[Files, Sequence[str]], object]) -> None:
        self._folder, self._send = folder, send
        (folder / "checkpoints").mkdir(parents=True)
        _write(folder, files)
        self._sent = _stamps(folder)

    def send_home(self, *, last: bool) -> None:
        held_back = (*_NEVER_SENT_HOME, *(() if last else _SENT_LAST))
        stamps = {name: stamp for name, stamp in _stamps(self._folder).items() if name not in held_back}
        changed = {}
        for name, stamp in stamps.items():
            if stamp != self._sent.get(name):
                with suppress(FileNotFoundError):
                    changed[name] = (self._folder / name).read_bytes()
        self._send(changed, [name for name in self._sent if name not in stamps and name not in held_back])
        self._sent = stamps


def _stamps(folder: Path) -> dict[str, tuple[int, ...]]:
    stamps: dict[str, tuple[int, ...]] = {}
    for path in folder.rglob("[!.]*"):
        with suppress(FileNotFoundError):
            if path.is_file():
                stat = path.stat()
                stamps[path.relative_to(folder).as_posix()] = stat.st_mtime_ns, stat.st_size, stat.st_ino
    return stamps


def _write(folder: Path, files: Files) -> None:
    """Checkpoints last and in order, as a run writes them: each counts on its row and its replay being there."""
    for name in sorted(files, key=lambda name: (name.startswith("checkpoints/"), name)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / name, files[name])
