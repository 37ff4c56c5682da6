"""A run's checkpoints: which are kept, and how they are named."""

from collections import deque
from contextlib import suppress
from pathlib import Path

from xilrl.errors import XilrlError
from xilrl.runs.checkpoint import Checkpoint, Progress
from xilrl.runs.folder import Run


class History:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._folder = run.folder / "checkpoints"
        self.cycles = sorted(int(path.stem) for path in self._folder.glob("*.safetensors") if path.stem.isdecimal())
        self._recent: deque[Progress] = deque(maxlen=2)

    def path(self, cycle: int) -> Path:
        return self._folder / f"{cycle:06d}.safetensors"

    def last(self) -> Checkpoint | None:
        if not self.cycles:
            return None
        try:
            return Checkpoint.read(self.path(self.cycles[-1]))
        except XilrlError as error:
            if len(self.cycles) == 1 or "damaged" not in str(error):
                raise
            raise XilrlError(f"{error}. Restore it, or move it away to fall back to cycle {self.cycles[-2]}") from None

    def find(self, label: str) -> Checkpoint:
        """`best`, `last` or a cycle's number."""
        name = f"{self._run.folder}@{label}"
        if label.isdecimal():
            if int(label) not in self.cycles:
                nearest = sorted(sorted(self.cycles, key=lambda cycle: abs(cycle - int(label)))[:4])
                raise XilrlError(f"there is no checkpoint {name}. The nearest are {nearest}")
            return Checkpoint.read(self.path(int(label)))
        if label not in ("best", "last"):
            raise XilrlError(f"{name}: after the @ comes `best`, `last` or a cycle's number")
        if (last := self.last()) is None:
            raise XilrlError(f"{self._run.folder} has no checkpoint yet")
        if label == "last":
            return last
        if last.progress.best_cycle is None:
            raise XilrlError(
                f"{self._run.folder} has no best checkpoint, because no validation has ended without failure. "
                f"{self._run.folder}@last names the newest"
            )
        return self.find(str(last.progress.best_cycle))

    def add(self, checkpoint: Checkpoint, keep_every: int) -> None:
        """Keep the periodic ones, and the last two with the best of each, in case the last gets damaged."""
        if not self._recent:
            for cycle in self.cycles[-2:]:
                with suppress(XilrlError):
                    self._recent.append(Checkpoint.read(self.path(cycle)).progress)
        needed = self._needed()
        checkpoint.write(self.path(checkpoint.progress.cycle))
        if self._recent and self._recent[-1].cycle == checkpoint.progress.cycle:
            self._recent.pop()
        else:
            self.cycles.append(checkpoint.progress.cycle)
        self._recent.append(checkpoint.progress)
        for cycle in needed - self._needed():
            if cycle % keep_every and cycle in self.cycles:
                self.path(cycle).unlink(missing_ok=True)
                self.cycles.remove(cycle)

    def _needed(self) -> set[int]:
        return {cycle for progress in self._recent for cycle in (progress.cycle, progress.best_cycle) if cycle}


def find_checkpoint(reference: str | Path) -> tuple[Run, Checkpoint]:
    """`RUN`, `RUN@best`, `RUN@last` or `RUN@N`."""
    folder, at, label = str(reference).rpartition("@")
    if not at or Path(reference).is_dir():
        folder, label = str(reference), "best"
    run = Run.open(folder)
    return run, History(run).find(label)
