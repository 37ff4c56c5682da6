"""One run of the study, and what it achieved."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

import xilrl
from benchmarks.transfer.direct_rig import direct_rig
from tests.samples import XILRL, free_address
from xilrl.config.loading import load_config
from xilrl.runs.folder import Run
from xilrl.runs.history import find_checkpoint
from xilrl.runs.metrics import read_rows
from xilrl.runs.score import Score

GAPS = Path(__file__).parent / "gaps"


class Outcome(NamedTuple):
    opening: Score | None
    best: Score | None
    reference: Score | None
    validations: list[dict[str, float]]
    """The complete ones: their `cycle`, rig `hours`, `return` and metrics."""
    failed_validations: int
    failed_episodes: int

    def hours_to(self, target: float) -> float:
        return next((row["hours"] for row in self.validations if row["return"] >= target), np.inf)


class Trial(NamedTuple):
    run: Path
    config: str
    overrides: dict
    parent: str | Path | None = None
    gap: str | None = None
    """Without one, the config's plant is simulated."""
    target: float = np.inf
    """The run ends once it has validated this well."""
    over_xcp: bool = False
    hardware: str | None = None
    """A plant file that stands for a rig, and has a minion of its own."""

    def carry_out(self) -> None:
        """A trial that was broken off starts again."""
        done = self.run.with_suffix(".done")
        if done.exists():
            return
        shutil.rmtree(self.run, ignore_errors=True)
        options = {"overrides": self.overrides, "parent": self.parent, "watch": self._end_at_target}
        if self.hardware:
            with self._invited_minion() as (address, keys):
                xilrl.run_master(self.config, self.run, address, keys=keys, **options)
        else:
            with self._rig() as rig:
                xilrl.train(self.config, self.run, minions=1, rig=rig, **options)
        if not self.over_xcp:
            shutil.rmtree(Run(self.run).episode_folder, ignore_errors=True)  # Up to 0.5 GB
        done.write_text(json.dumps(self.overrides))
        print(self.run, flush=True)

    def outcome(self) -> Outcome:
        rows, progress = read_rows(self.run / "metrics.csv"), xilrl.status(self.run).progress
        first = find_checkpoint(f"{self.run}@0")[1]
        validations = [
            {
                "cycle": int(row["cycle"]),
                "hours": _hours(row),
                **{key.removeprefix("validation_"): float(row[key]) for key in row if key.startswith("validation_")},
            }
            for row in rows
            if row["validation_return"]
        ]
        failed = sum(row["validation_failed"] == "1" for row in rows)
        episodes = sum(int(row["failures"]) for row in rows)
        return Outcome(first.validation, progress.best, progress.reference, validations, failed, episodes)

    def _end_at_target(self, status) -> None:
        if status.progress.best and status.progress.best.mean_return >= self.target and status.progress.cycle:
            Run(self.run).pause_file.touch()

    @contextmanager
    def _invited_minion(self):
        with TemporaryDirectory() as keys:
            address, ticket = free_address(), Path(keys) / "ticket"
            xilrl.invite("rig", address, ticket, keys=keys)
            command = [*XILRL, "minion", ticket, "--plant", self.hardware, "--spool", Path(keys) / "spool"]
            with subprocess.Popen(command, stderr=subprocess.DEVNULL) as minion:
                try:
                    yield address, keys
                finally:
                    minion.terminate()

    @contextmanager
    def _rig(self):
        """A new one for each trial, so that each pays for the reference's validation."""
        folder, gap = self.run.with_suffix(".rig"), GAPS / f"{self.gap}.toml"
        if self.gap is None:
            yield None
        elif self.over_xcp:
            with xilrl.virtual_rig(folder, gap=gap, paced=False) as rig:
                xilrl.check_rig(rig, actuate=True)
                yield rig
        else:
            config = load_config(self.config, self.overrides)
            yield direct_rig(folder, gap, config.algorithm.hidden, unguarded=not config.uses_twin)
        shutil.rmtree(folder, ignore_errors=True)


def _hours(row: dict[str, str]) -> float:
    """All that occupied the rig, its waiting for the master included."""
    spent_s = sum(float(value) for key, value in row.items() if key.startswith("rig_"))
    return max(spent_s, float(row["plant_s"])) / 3600
