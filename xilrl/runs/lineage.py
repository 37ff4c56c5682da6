"""How an agent got where it is: the learning curves of its run, and of the runs that it was started from."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Self

from xilrl.errors import XilrlError
from xilrl.protocol.job import Stage
from xilrl.protocol.record import Record
from xilrl.runs.archive import check_version
from xilrl.runs.checkpoint import Checkpoint, Progress
from xilrl.runs.folder import Run
from xilrl.runs.history import History, find_checkpoint
from xilrl.runs.metrics import Columns, read_columns
from xilrl.runs.score import Score

FILE_NAME = "lineage.json"
VERSION = 1


class Leg(Record):
    """One run, up to one of its checkpoints."""

    name: str
    stage: Stage
    reward: dict[str, float]
    progress: Progress
    start: Score | None
    """The validation before the first cycle, which only an agent that came from elsewhere has."""
    columns: Columns

    @classmethod
    def of(cls, run: Run, progress: Progress) -> Self:
        config, start = run.config(), None
        with suppress(XilrlError):  # Users may clear out old checkpoints.
            start = History(run).find("0").validation
        return cls(
            name=run.folder.resolve().name,
            stage=config.stage,
            reward=config.reward,
            progress=progress,
            start=start,
            columns=read_columns(run.metrics_file, progress.cycle),
        )


class Lineage(Record):
    version: int = VERSION
    legs: tuple[Leg, ...]
    """The oldest first."""


def bequest(origin: Run, parent: Checkpoint) -> dict[str, bytes]:
    """The file that lets a new run continue its parent's curves, whatever becomes of the parent's folder."""
    with suppress(XilrlError, OSError):  # Curves are only for show.
        return {FILE_NAME: Lineage(legs=_up_to(origin, parent)).model_dump_json().encode()}
    return {}


def ancestors(run: Run) -> tuple[Leg, ...]:
    """Without a copy of its own, a run has those that are still where they were."""
    if (path := run.folder / FILE_NAME).exists():
        return _read(path).legs
    if parent := run.info().parent:
        with suppress(XilrlError, OSError):
            origin, checkpoint = find_checkpoint(parent)
            same = checkpoint.policy.hash == Checkpoint.read(run.parent_file).policy.hash
            if same and origin.info().id != run.info().id:
                return _up_to(origin, checkpoint)
    return ()


def _up_to(run: Run, checkpoint: Checkpoint) -> tuple[Leg, ...]:
    return (*ancestors(run), Leg.of(run, checkpoint.progress))


def _read(path: Path) -> Lineage:
    try:
        fields = json.loads(path.read_bytes())
        check_version(path, fields["version"], VERSION)
    except (ValueError, KeyError, TypeError) as error:
        raise XilrlError(f"{path} is damaged ({error})") from None
    return Lineage.parse(fields, path)
