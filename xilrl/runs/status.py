"""What a run is doing, for the live display and for `xilrl status`."""

from typing import Literal

from xilrl.protocol.record import Record
from xilrl.protocol.timing import RigIdentity
from xilrl.runs.checkpoint import Progress
from xilrl.runs.inheritance import Inheritance

State = Literal["running", "pausing", "paused", "finished", "stopped"]


class MinionStatus(Record):
    name: str
    state: str
    episodes: int
    steps_per_s: float | None
    rig: RigIdentity | None = None


class Incident(Record):
    number: int
    """Counts up, so that a display can tell which ones it has shown."""
    time: str
    minion: str
    text: str


class Status(Record):
    state: State = "stopped"
    activity: str = ""
    """What a running master is busy with, or why it stopped or finished."""
    address: str | None = None
    progress: Progress = Progress()
    """With the steps and the time since the last checkpoint."""
    rig: RigIdentity | None = None
    """The one that validates."""
    share_done: float = 0.0
    time_left_s: float | None = None
    train_return: float | None = None
    minions: tuple[MinionStatus, ...] = ()
    incidents: tuple[Incident, ...] = ()
    inheritance: Inheritance | None = None
    require: tuple[str, ...] = ()

    @property
    def meets_requirements(self) -> bool:
        """Whether the best agent so far does, in its validation and on the new scenarios. True if there are none."""
        progress = self.progress
        return not self.require or (progress.best is not None and not (progress.misses or progress.fails_more))
