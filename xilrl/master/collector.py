"""Gathering one cycle's episodes."""

from collections.abc import Callable
from typing import NamedTuple

from xilrl.learning.batch import Batch
from xilrl.master.fleet import Fleet
from xilrl.master.schedule import Schedule
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job, Stage
from xilrl.protocol.policy import Policy

_LARGEST_WAVE = 1024


class Collected(NamedTuple):
    batch: Batch
    whole: list[Episode]
    """The episodes that were not cut short, to fill the batch or by a fault."""


class Collector:
    def __init__(self, fleet: Fleet, schedule: Schedule, attend: Callable[[], None], stage: Stage) -> None:
        self._fleet, self._schedule, self._attend, self._stage = fleet, schedule, attend, stage

    def train(self, policy: Policy, cycle: int, steps: int, meanwhile: Callable[[], None]) -> Collected:
        """At least `steps` steps. Episodes may end early, so jobs go out in waves until there are enough."""
        batch, whole, issued = Batch([], []), [], 0
        while (missing := steps - sum(episode.steps for episode in batch.episodes)) > 0:
            jobs = self._wave(policy, cycle, issued, missing, batch.episodes)
            self._fleet.submit(jobs)
            if issued == 0:
                meanwhile()
            issued += len(jobs)
            for job, episode in zip(jobs, self._fleet.gather(jobs, self._attend), strict=True):
                if episode and episode.steps:
                    batch.episodes.append(episode)
                    batch.scenarios.append(self._schedule.repeated(job))
                    cut = episode.steps == job.max_steps < self._schedule.episode_steps
                    if not cut and episode.ending != "interrupted":
                        whole.append(episode)
        return Collected(batch, whole)

    def validate(self, jobs: list[Job]) -> list[Episode | None]:
        """An episode that a fault interrupts says nothing about the controller, so it gets a second try.

        A rig is asked until it has driven each one. If it keeps failing, the fleet stops the run.
        """
        episodes = self._run(jobs)
        interruptions = [0] * len(jobs)
        while undriven := [
            index for index, episode in enumerate(episodes) if self._repeats(episode, interruptions[index])
        ]:
            for index in undriven:
                interruptions[index] += episodes[index] is not None
            repeats = [_again(jobs[index], interruptions[index]) for index in undriven]
            for index, episode in zip(undriven, self._run(repeats), strict=True):
                episodes[index] = episode
        return episodes

    def _repeats(self, episode: Episode | None, interruptions: int) -> bool:
        if episode is None:
            return self._stage == "hil"
        return episode.ending == "interrupted" and (self._stage == "hil" or interruptions == 0)

    def _run(self, jobs: list[Job]) -> list[Episode | None]:
        self._fleet.submit(jobs)
        return self._fleet.gather(jobs, self._attend)

    def _wave(self, policy: Policy, cycle: int, first: int, missing: int, so_far: list[Episode]) -> list[Job]:
        longest = self._schedule.episode_steps
        # Expecting short episodes saves waves, and overfills the batch if they turn out long. A rig cannot afford that.
        guesses = so_far and self._stage != "hil"
        typical = sum(episode.steps for episode in so_far) // len(so_far) if guesses else longest
        # The last episode is cut to fill the batch. The first never is, or its end would never be seen.
        budgets = list(range(missing, 0, -typical)[:_LARGEST_WAVE])
        return [
            self._schedule.training_job(policy, cycle, index, min(budget, longest) if index else longest)
            for index, budget in enumerate(budgets, first)
        ]


def _again(job: Job, interruptions: int) -> Job:
    """A stored episode answers its id for good, so each interruption calls for a new one."""
    suffix = {0: "", 1: "-again"}.get(interruptions, f"-again-{interruptions}")
    return job.replace(id=job.id + suffix)
