"""How an agent got where it is: the learning curves of its run, and of the runs that it was started from."""

from contextlib import suppress
from typing import Self

from xilrl.errors import XilrlError
from xilrl.protocol.job import Stage
from xilrl.protocol.record import Record
from xilrl.runs.archive import Versioned
from xilrl.runs.checkpoint import Checkpoint, Progress
from xilrl.runs.folder import Run
from xilrl.runs.history import History
from xilrl.runs.metrics import Columns, read_columns
from xilrl.runs.score import Score

_FILE_NAME = "lineage.json"


class Leg(Record):
    """One run, up to one of its checkpoints."""

    name: str
    stage: Stage
    reward: dict[str, float]
    """The weight of each of its terms, in the order of its scores. The next run may have other terms."""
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
            reward={term.name: config.reward.get(term.name, term.weight) for term in run.info().signature.rewards},
            progress=progress,
            start=start,
            columns=read_columns(run.metrics_file, progress.cycle),
        )


class Lineage(Versioned):
    version: int = 1
    legs: tuple[Leg, ...]
    """The oldest first."""


def bequest(origin: Run, parent: Checkpoint) -> dict[str, bytes]:
    """The file that lets a new run continue its parent's curves, whatever becomes of the parent's folder."""
    with suppress(XilrlError, OSError):  # Curves are only for show.
        legs = (*ancestors(origin), Leg.of(origin, parent.progress))
        return {_FILE_NAME: Lineage(legs=legs).model_dump_json().encode()}
    return {}


def ancestors(run: Run) -> tuple[Leg, ...]:
    path = run.folder / _FILE_NAME
    return Lineage.read(path).legs if path.exists() else ()
