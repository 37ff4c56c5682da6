"""The episodes that a run keeps, because they would be costly to repeat."""

import hashlib
from collections.abc import Iterator
from functools import cached_property, reduce
from pathlib import Path
from typing import ClassVar, NamedTuple

from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Id
from xilrl.protocol.timing import RigTime, Timing
from xilrl.runs.archive import Archived

_NO_TIMING = Timing(spent=RigTime())


class StoredEpisode(Archived):
    FORMAT: ClassVar[str] = "xilrl episode"
    VERSION: ClassVar[int] = 1

    id: Id
    job: Id
    minion: str
    policy_hash: Id | None
    episode: Episode


class Usage(NamedTuple):
    plant_s: float = 0.0
    rig_time: RigTime = RigTime()
    overruns: int = 0
    longest_reset_s: float = 0.0

    def including(self, episode: Episode) -> "Usage":
        timing = episode.timing or _NO_TIMING
        spent, overruns = timing.spent, timing.overruns
        # An outage may draw a reset out to its timeout, which says nothing about the next one.
        reset_s = max(self.longest_reset_s, 0.0 if episode.ending == "interrupted" else spent.reset_s - timing.upkeep_s)
        return Usage(self.plant_s + episode.plant_s, self.rig_time + spent, self.overruns + overruns, reset_s)


class EpisodeStore:
    """Files named `<arrival>_<job>_<id>`. They are only ever added, and each id at most once.

    Where a job was run twice, the first to arrive is its answer and the other is only kept.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, Path] = {}
        self.answers: dict[Id, Path] = {}
        """By job, in the order of arrival."""
        self._arrivals = 0
        for path in sorted(folder.glob("[0-9]*_*_*.safetensors")):
            self._index(path)

    def __contains__(self, result: str) -> bool:
        return result in self._files

    def __len__(self) -> int:
        return len(self._files)

    def __iter__(self) -> Iterator[StoredEpisode]:
        return (StoredEpisode.read(path) for path in list(self._files.values()))

    @cached_property
    def usage(self) -> Usage:
        """Of all stored episodes."""
        return reduce(Usage.including, (stored.episode for stored in self), Usage())

    @cached_property
    def mark(self) -> str:
        """Tells a run's folder from its copies. Renaming or moving it on its disk leaves this as it is."""
        stat = self._folder.parent.stat()
        return hashlib.sha256(f"{stat.st_dev} {stat.st_ino}".encode()).hexdigest()[:8]

    @property
    def plant_s(self) -> float:
        return self.usage.plant_s

    def add(self, stored: StoredEpisode) -> None:
        if stored.id in self:
            return
        self._folder.mkdir(exist_ok=True)
        path = self._folder / f"{self._arrivals + 1:08d}_{stored.job}_{stored.id}.safetensors"
        stored.write(path)
        self._index(path)
        if "usage" in vars(self):
            self.usage = self.usage.including(stored.episode)

    def answer(self, job: str) -> Episode | None:
        return StoredEpisode.read(self.answers[job]).episode if job in self.answers else None

    def _index(self, path: Path) -> None:
        arrival, job, result = path.stem.split("_")[:3]
        self._arrivals = int(arrival)
        self._files[result] = path
        self.answers.setdefault(job, path)
