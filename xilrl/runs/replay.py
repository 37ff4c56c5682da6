"""The training episodes of an off-policy run, from which a resumed run rebuilds its replay buffer."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from xilrl.protocol.episode import Episode
from xilrl.runs.archive import Archived


class ReplayChunk(Archived):
    """One cycle's episodes. Written once, so that a checkpoint's cost does not grow with the buffer."""

    FORMAT: ClassVar[str] = "xilrl replay"
    VERSION: ClassVar[int] = 1

    first_step: int
    """How many steps the buffer had been given before."""
    episodes: tuple[Episode, ...]

    @property
    def end_step(self) -> int:
        return self.first_step + sum(episode.steps for episode in self.episodes)


class ReplayLog:
    def __init__(self, folder: Path, capacity: int) -> None:
        self._folder, self._capacity = folder, capacity
        self._ends: dict[int, int] = {}

    def add(self, cycle: int, episodes: Sequence[Episode]) -> ReplayChunk:
        chunk = ReplayChunk(first_step=self._ends.get(cycle - 1, 0), episodes=tuple(episodes))
        self._folder.mkdir(exist_ok=True)
        chunk.write(self._path(cycle))
        self._ends[cycle] = chunk.end_step
        # The two checkpoints before this cycle's must stay resumable.
        oldest_needed = self._ends.get(cycle - 2, 0) - self._capacity
        while self._ends[oldest := next(iter(self._ends))] <= oldest_needed:
            self._path(oldest).unlink(missing_ok=True)
            del self._ends[oldest]
        return chunk

    def read(self, last_cycle: int) -> Iterator[ReplayChunk]:
        """The chunks that fill the buffer as it was after `last_cycle`, oldest first."""
        chunks: dict[int, ReplayChunk] = {}
        for cycle in range(last_cycle, 0, -1):
            full = chunks and chunks[last_cycle].end_step - chunks[cycle + 1].first_step >= self._capacity
            if full and not self._path(cycle).exists():
                break
            chunks[cycle] = ReplayChunk.read(self._path(cycle))
        self._ends = {cycle: chunks[cycle].end_step for cycle in sorted(chunks)}
        return (chunks.pop(cycle) for cycle in self._ends)

    def _path(self, cycle: int) -> Path:
        return self._folder / f"{cycle:06d}.safetensors"
