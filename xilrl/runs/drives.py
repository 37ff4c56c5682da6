"""The validation drives that a run keeps, so that its report needs neither plant nor rig."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job, Scenario
from xilrl.protocol.record import Record
from xilrl.runs.archive import Archived

log = logging.getLogger(__name__)


class Driven(Record):
    scenario: Scenario
    episode: Episode


class StoredDrives(Archived):
    """One controller on each drive cycle of the validation, from each start or from only the first."""

    FORMAT: ClassVar[str] = "xilrl drives"
    VERSION: ClassVar[int] = 1

    drives: tuple[Driven, ...]


class DriveStore:
    """Holds the reference controller's drives, for which the cycle is None, and those of the best agent."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def keep(self, cycle: int | None, jobs: Sequence[Job], episodes: Sequence[Episode | None]) -> None:
        """The best agent before this one stays too: it is the best until this cycle's checkpoint is written."""
        pairs = zip(jobs, episodes, strict=True)
        drives = [Driven(scenario=job.scenario, episode=episode) for job, episode in pairs if episode and job.traces]
        try:
            self._folder.mkdir(exist_ok=True)
            StoredDrives(drives=tuple(drives)).write(self._path(cycle))
            if cycle is not None:
                kept = sorted(int(path.stem) for path in self._folder.glob("*.safetensors") if path.stem.isdecimal())
                for stale in set(kept) - set(kept[: kept.index(cycle) + 1][-2:]):
                    self._path(stale).unlink()
        except OSError as error:  # They are only for show.
            log.warning("The report will lack a validation drive: cannot write to %s: %s", self._folder, error.strerror)

    def read(self, cycle: int | None) -> tuple[Driven, ...]:
        return StoredDrives.read(self._path(cycle)).drives if self._path(cycle).exists() else ()

    def _path(self, cycle: int | None) -> Path:
        return self._folder / ("reference.safetensors" if cycle is None else f"{cycle:06d}.safetensors")
