"""`metrics.csv` once more, as a log that TensorBoard reads."""

import time
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from xilrl.runs.metrics import Columns

_CARDS = {
    "validation": ("validation_",),
    "training": ("train_return", "return_", "episodes"),
    "safety": ("failures", "interruptions", "corrected_share"),
    "time": ("steps", "wall_s", "plant_s", "rig_", "overruns"),
}


class EventLog:
    """Each master writes the log anew, so that it holds every cycle once however the last one ended."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writer: EventsWriter | None = None
        self._rows, self._started = 0, 0.0

    def catch_up(self, columns: Columns) -> None:
        if not columns:
            return
        self._writer = self._writer or self._open()
        # Pauses are left out of the clock, so that TensorBoard's relative time is the run's `wall_s`.
        wall_s = [seconds or 0.0 for seconds in columns["wall_s"]]
        if self._rows == 0:
            self._started = time.time() - wall_s[-1]
        for row in range(self._rows, len(wall_s)):
            cells = {name: column[row] for name, column in columns.items()}
            cycle = int(cells.pop("cycle") or 0)
            values = [Summary.Value(tag=_tag(name), simple_value=x) for name, x in cells.items() if x is not None]
            event = Event(wall_time=self._started + wall_s[row], step=cycle, summary=Summary(value=values))
            self._writer.write_event(event)
            self._rows += 1
        self._writer.flush()

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _open(self) -> EventsWriter:
        self._folder.mkdir(exist_ok=True)
        for earlier in self._folder.glob("events.out.tfevents.*.xilrl"):
            earlier.unlink()
        # Not `SummaryWriter`: on a full disk its thread dies, and the next call then waits for ever.
        writer = EventsWriter(str(self._folder.absolute() / "events"), f".{time.time_ns()}.xilrl")
        # A TensorBoard that is running forgets what it has read when it meets this.
        writer.write_event(Event(wall_time=time.time(), session_log=SessionLog(status=SessionLog.START)))
        return writer


def _tag(column: str) -> str:
    card = next((card for card, starts in _CARDS.items() if column.startswith(starts)), "learner")
    return f"{card}/{column.removeprefix('validation_').removeprefix('train_')}"
