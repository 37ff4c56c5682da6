"""Keeping a trial's run folder in two places, so that the nodes of a cluster need no shared disk.

The trial works in a scratch copy and sends home what changes. If its node is lost, it goes on elsewhere from that.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from xilrl.disk import write_atomically

Files = Mapping[str, bytes]
"""By their path in the run folder."""

_NEVER_SENT_HOME = ("config.toml", "run.json", "master.lock", "pause")
_SENT_LAST = ("status.json", "report.html")
"""At home a running run would look killed, since no master holds its lock. And the page is large."""


class Changes(NamedTuple):
    written: Files
    removed: list[str]

    def apply(self, folder: Path) -> None:
        """Checkpoints last and in order, as a run writes them: each counts on its row and its replay being there."""
        for name in sorted(self.written, key=lambda name: (name.startswith("checkpoints/"), name)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / name, self.written[name])
        for name in self.removed:
            (folder / name).unlink(missing_ok=True)


class Syncer:
    """Makes the copy on the trial's node, and tells what has changed in it since it was last asked."""

    def __init__(self, folder: Path, files: Files) -> None:
        (folder / "checkpoints").mkdir(parents=True)
        Changes(files, []).apply(folder)
        self._folder, self._sent = folder, _stamps(folder)

    def changes(self, *, last: bool) -> Changes:
        held_back = (*_NEVER_SENT_HOME, *(() if last else _SENT_LAST))
        before = self._sent
        self._sent = {name: stamp for name, stamp in _stamps(self._folder).items() if name not in held_back}
        written = {}
        for name, stamp in self._sent.items():
            if stamp != before.get(name):
                with suppress(FileNotFoundError):
                    written[name] = (self._folder / name).read_bytes()
        return Changes(written, [name for name in before if name not in self._sent and name not in held_back])


def read_files(folder: Path) -> Files:
    return {name: (folder / name).read_bytes() for name in _stamps(folder)}


def _stamps(folder: Path) -> dict[str, tuple[int, ...]]:
    stamps: dict[str, tuple[int, ...]] = {}
    for path in folder.rglob("[!.]*"):
        with suppress(FileNotFoundError):
            if path.is_file():
                stat = path.stat()
                stamps[path.relative_to(folder).as_posix()] = stat.st_mtime_ns, stat.st_size, stat.st_ino
    return stamps
