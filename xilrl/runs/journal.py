"""Writing each cycle down, so that a run's metrics and its checkpoints agree however it ends."""

from xilrl.config.schema import Config
from xilrl.protocol.signature import Signature
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.folder import Run
from xilrl.runs.history import History
from xilrl.runs.metrics import Cells, append_row, keep_rows, validation_cells


class Journal:
    def __init__(self, run: Run, config: Config, signature: Signature) -> None:
        self._metrics_file, self._history = run.metrics_file, History(run)
        self._config, self._signature = config, signature
        self._factors = signature.reward_factors(config.reward)
        self._left: tuple[int, int] | None = None
        """How the metrics were after the last row. Any other stamp means that someone has saved them since."""

    def reopen(self) -> Checkpoint | None:
        """The last checkpoint, with the metrics cut back to it."""
        last = self._history.last()
        keep_rows(self._metrics_file, last.progress.cycle if last else 0)
        self._left = self._stamp()
        return last

    def best(self) -> Checkpoint:
        return self._history.find("best")

    def add(self, checkpoint: Checkpoint, cells: Cells | None) -> None:
        """With `cells` it gets a row. That goes first: a row without a checkpoint can be dropped, but not made up."""
        if cells:
            if self._stamp() != self._left:
                keep_rows(self._metrics_file, checkpoint.progress.cycle - 1)
            append_row(self._metrics_file, {**self._row(checkpoint), **cells})
            self._left = self._stamp()
        self._history.add(checkpoint, self._config.checkpoints.every)

    def _stamp(self) -> tuple[int, int] | None:
        stat = self._metrics_file.stat() if self._metrics_file.exists() else None
        return stat and (stat.st_mtime_ns, stat.st_size)

    def _row(self, checkpoint: Checkpoint) -> dict[str, object]:
        progress = checkpoint.progress
        row: dict[str, object] = {
            "cycle": progress.cycle,
            "steps": progress.steps,
            "wall_s": round(progress.wall_s, 3),
            "plant_s": round(progress.plant_s, 3),
            "policy_hash": checkpoint.policy.hash,
            **validation_cells(checkpoint.validation, self._signature, self._factors),
        }
        if self._config.falls_back:
            row["fall_backs"] = progress.fall_backs
        if progress.rig_time:
            row |= {f"rig_{purpose}": round(seconds, 3) for purpose, seconds in progress.rig_time}
            row["overruns"] = progress.overruns
        return row
