"""What a run's jobs have cost, with every second of a rig's time booked once."""

import re
from functools import reduce
from typing import NamedTuple

import numpy as np

from xilrl.master.schedule import place_of
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job, Task
from xilrl.protocol.messages import Result, Tally
from xilrl.protocol.timing import RigIdentity, RigTime, Timing
from xilrl.runs.episodes import EpisodeStore, StoredEpisode, Usage

_MARK = re.compile(r"-for-[0-9a-f]{8}$")


def unmarked(job: str) -> str:
    """A job's id in the run, from its id on the link."""
    return _MARK.sub("", job)


def first_validator(store: EpisodeStore) -> str | None:
    """The minion that delivered the first episode of a validation."""
    paths = (path for job, path in store.answers.items() if (place := place_of(job)) and place.validates)
    return next((StoredEpisode.read(path).minion for path in paths), None)


class Effort(NamedTuple):
    """Of the jobs that this master has had answered."""

    steps: int = 0
    """Only of training."""
    plant_s: float = 0.0


class Books:
    def __init__(self, task: Task, store: EpisodeStore) -> None:
        self._task, self._store = task, store
        self._unsettled: dict[str, Tally] = {}
        """The last that was heard of jobs on rigs that have delivered nothing yet, by result."""
        self.effort = Effort()

    def marked(self, job: str) -> str:
        """A job's id on the link. A copy of a run has the same jobs, so this also says which folder asks."""
        return f"{job}-for-{self._store.mark}"

    def asked_for(self, job: str) -> bool:
        return job.startswith(self._task.run) and job in (unmarked(job), self.marked(unmarked(job)))

    def count(self, job: Job, episode: Episode) -> None:
        steps = episode.steps if job.scenario.purpose == "train" else 0
        self.effort = Effort(self.effort.steps + steps, self.effort.plant_s + episode.plant_s)

    def note(self, running: Tally) -> None:
        if running.id not in self._store:
            self._unsettled[running.id] = running

    def enter(self, minion: str, result: Result) -> None:
        fields = {"id": result.id, "job": result.job, "policy_hash": result.policy_hash, "episode": result.episode}
        self._store.add(StoredEpisode(minion=minion, **fields))
        self._unsettled.pop(result.id, None)

    def write_off(self, minion: str, lost: Tally, rig: RigIdentity | None) -> None:
        """Store lost time under a job of its own, so that it counts and answers nothing."""
        episode, job = self._without_steps(lost.spent, rig), f"{unmarked(lost.job)}-lost"
        self.enter(minion, Result(id=lost.id, job=job, policy_hash=None, spooled=True, episode=episode))

    def usage(self) -> Usage:
        unsettled = (self._without_steps(tally.spent, None) for tally in self._unsettled.values())
        return reduce(Usage.including, unsettled, self._store.usage)

    def has_begun_validating(self, cycle: int) -> bool:
        jobs = (*self._store.answers, *(tally.job for tally in self._unsettled.values()))
        return any(place and place.validates and place.cycle == cycle for place in map(place_of, jobs))

    def _without_steps(self, spent: RigTime, rig: RigIdentity | None) -> Episode:
        signature = self._task.signature
        return Episode(
            observations=np.zeros((1, len(signature.measured))),
            distribution=np.zeros((0, 0)),
            sampled=np.zeros((0, 0)),
            applied=np.zeros((0, len(signature.actions))),
            terms=np.zeros((0, len(signature.rewards))),
            ending="interrupted",
            cause="the episode was lost, and only its time is known",
            plant_s=spent.training_s + spent.validation_s + spent.reset_s,
            wall_s=0.0,
            timing=Timing(spent=spent, rig=rig),
        )
