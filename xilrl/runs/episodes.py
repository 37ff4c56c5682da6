"""The episodes that a run keeps, because they would be costly to repeat."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Id
from xilrl.runs.archive import Archived


class StoredEpisode(Archived):
    FORMAT: ClassVar[str] = "xilrl episode"
    VERSION: ClassVar[int] = 1

    id: Id
    job: Id
    minion: str
    policy_hash: Id | None
    episode: Episode


class EpisodeStore:
    """Files named `<arrival>_<job>_<id>`. They are only ever added, and each id at most once.

    Where a job was run twice, the first to arrive is its answer and the other is only kept.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[str, Path] = {}
        self._answers: dict[str, Path] = {}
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
    def plant_s(self) -> float:
        """The plant time of all stored episodes."""
        return sum(stored.episode.plant_s for stored in self)

    def add(self, stored: StoredEpisode) -> None:
        if stored.id in self:
            return
        self._folder.mkdir(exist_ok=True)
        path = self._folder / f"{self._arrivals + 1:08d}_{stored.job}_{stored.id}.safetensors"
        stored.write(path)
        self._index(path)
        if "plant_s" in vars(self):
            self.plant_s += stored.episode.plant_s

    def answer(self, job: str) -> Episode | None:
        return StoredEpisode.read(self._answers[job]).episode if job in self._answers else None

    def _index(self, path: Path) -> None:
        arrival, job, result = path.stem.split("_")[:3]
        self._arrivals = int(arrival)
        self._files[result] = path
        self._answers.setdefault(job, path)
