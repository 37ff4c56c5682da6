"""Telling people what a run is doing, and listening for their request to pause."""

import time
from collections import deque
from collections.abc import Callable

from xilrl.config.schema import Config
from xilrl.master.books import Effort
from xilrl.master.fleet import Fleet
from xilrl.runs.checkpoint import Progress
from xilrl.runs.folder import Run
from xilrl.runs.status import State, Status

_INTERVAL_S = 0.2


class Paused(Exception):  # noqa: N818  # It is no error.
    """The run was asked to pause, and no minion is in an episode any more."""


class Monitor:
    def __init__(self, run: Run, fleet: Fleet, config: Config, watch: Callable[[Status], None]) -> None:
        self._run, self._fleet, self._config, self._watch = run, fleet, config, watch
        self._inheritance = run.info().inheritance
        self.activity = "starting"
        self.train_return: float | None = None
        self._progress, self._effort = Progress(), Effort()
        self._milestones: deque[tuple[float, float]] = deque(maxlen=50)
        self._next_report = 0.0

    def reached(self, progress: Progress) -> None:
        self._progress, self._effort = progress, self._fleet.effort()
        self._milestones.append((time.monotonic(), self._share_done(progress)))

    def attend(self) -> None:
        """Call often. Raises `Paused` when that is due."""
        if time.monotonic() < self._next_report:
            return
        self._next_report = time.monotonic() + _INTERVAL_S
        pausing = self._run.pause_file.exists()
        if self._fleet.hold(pausing):
            raise Paused
        self._watch(self.report("pausing" if pausing else "running", self.activity))

    def report(self, state: State, activity: str) -> Status:
        minions, incidents = self._fleet.status()
        running = state in ("running", "pausing")
        saved = self._progress.booked(self._fleet.usage()) if self._config.stage == "hil" else self._progress
        status = Status(
            state=state,
            activity=(running and self._fleet.awaited()) or activity,
            address=self._fleet.address,
            progress=self._with_this_cycle(saved, running=running),
            rig=self._fleet.pins.rig,
            share_done=1.0 if state == "finished" else self._share_done(saved),
            time_left_s=self._time_left_s() if running else None,
            train_return=self.train_return,
            minions=minions if running else (),
            incidents=incidents,
            inheritance=self._inheritance,
            require=self._config.require,
        )
        self._run.write_status(status)
        return status

    def _with_this_cycle(self, saved: Progress, *, running: bool) -> Progress:
        """A rig's episodes are all stored. Simulated ones since the last checkpoint may end with the master."""
        effort = self._fleet.effort()
        steps = saved.steps + effort.steps - self._effort.steps
        if self._config.stage == "hil":
            return saved.replace(steps=steps)
        plant_s = saved.plant_s + effort.plant_s - self._effort.plant_s
        return saved.replace(steps=steps, plant_s=plant_s) if running else saved

    def _share_done(self, progress: Progress) -> float:
        return min(self._config.stop.share_done(progress.cycle, progress.steps, progress.plant_s), 1.0)

    def _time_left_s(self) -> float | None:
        if len(self._milestones) < 2 or self._milestones[-1][1] <= self._milestones[0][1]:
            return None
        (start, first), (end, last) = self._milestones[0], self._milestones[-1]
        return max((1 - last) * (end - start) / (last - first) - (time.monotonic() - end), 0.0)
