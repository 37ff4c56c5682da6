"""A run's checkpoints: which are kept, and how they are named."""

from pathlib import Path

from xilrl.errors import XilrlError
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.folder import Run


class History:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._folder = run.folder / "checkpoints"
        self.cycles = sorted(
            int(path.stem) for path in self._folder.glob("*.safetensors") if path.stem.isdecimal()
        )
        self._previous_best: int | None = None
        self._passing: set[int] = set()

    def path(self, cycle: int) -> Path:
        return self._folder / f"{cycle:06d}.safetensors"

    def last(self) -> Checkpoint | None:
        if not self.cycles:
            return None
        try:
            checkpoint = Checkpoint.read(self.path(self.cycles[-1]))
        except XilrlError as error:
            if len(self.cycles) == 1 or "damaged" not in str(error):
                raise
            raise XilrlError(
                f"{error}. Restore it, or move it away to fall back to cycle {self.cycles[-2]}"
            ) from None
        self._previous_best = checkpoint.progress.best_cycle
        return checkpoint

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
        cycle, best = checkpoint.progress.cycle, checkpoint.progress.best_cycle
        checkpoint.write(self.path(cycle))
        self._passing |= {*self.cycles[-2:], cycle} | (
            {self._previous_best} if self._previous_best else set()
        )
        self.cycles.append(cycle)
        for old in self._passing - {cycle, cycle - 1, best, self._previous_best}:
            self._passing.remove(old)
            if old % keep_every and old in self.cycles:
                self.path(old).unlink(missing_ok=True)
                self.cycles.remove(old)
        self._previous_best = best


def find_checkpoint(reference: str | Path) -> tuple[Run, Checkpoint]:
    """`RUN`, `RUN@best`, `RUN@last` or `RUN@N`."""
    folder, at, label = str(reference).rpartition("@")
    if not at or Path(reference).is_dir():
        folder, label = str(reference), "best"
    run = Run.open(folder)
    return run, History(run).find(label)
