"""A few thousand steps on the model, with the reference controller disturbed in known ways."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from xilrl.errors import XilrlError
from xilrl.plants.plant import Plant, Values
from xilrl.plants.values import checked
from xilrl.plants.watchdog import PlantHungError
from xilrl.policies.smoothing import smoothed
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job, Scenario
from xilrl.protocol.record import Floats

_MOST_JOBS = 64

Drive = Callable[[Plant, Job], Episode]


class Trial(NamedTuple):
    episode: Episode
    advice: Floats
    """What the reference asked for in each step, before it was disturbed and limited."""


Trials = dict[int, Trial]
"""By the number of their job."""


class Experimenter:
    """Drives the same jobs again and again, so that only the disturbance differs.

    A disturbance has, for each job and step, what is added to each action, in halves of its range.
    """

    def __init__(self, plant: Plant, job: Callable[[int], Job], count: int, drive: Drive) -> None:
        """`job` gives one by its number."""
        self.plant, self._job, self.drive = plant, job, drive
        self.jobs = [job(number) for number in range(count)]
        self.has_reference, self.steps = plant.has_reference, 0

    def noise(self, smoothing: float, seed: int = 0) -> Floats:
        draws = np.random.default_rng([seed, 5]).standard_normal(self._shape)
        return np.array([smoothed(rows, smoothing) for rows in draws])

    def pulses(self, calm: Trials) -> tuple[Floats, dict[int, int]]:
        """One of size 1 on all actions in the first half of each job, and the steps at which they come."""
        jobs, _, actions = self._shape
        moments = {job: math.floor(trial.episode.steps * (0.1 + 0.4 * job / jobs)) for job, trial in calm.items()}
        disturbance = np.zeros(self._shape)
        disturbance[[*moments], [*moments.values()]] = np.random.default_rng(1).choice([-1, 1], (len(calm), actions))
        return disturbance, moments

    def make_up_for(self, trials: Trials) -> bool:
        """Where episodes end early, take more of them. Returns whether that was needed."""
        share = sum(trial.episode.steps for trial in trials.values()) / sum(job.max_steps for job in self.jobs)
        if share < 0.5:
            self.jobs = [self._job(number) for number in range(min(round(len(self.jobs) / share), _MOST_JOBS))]
        return share < 0.5

    def run(self, disturbance: Floats) -> Trials:
        """A plant may raise with some seeds, as in training. Those jobs are left out."""
        trials, cause = {}, ""
        for number, (job, added) in enumerate(zip(self.jobs, disturbance, strict=True)):
            disturbed = _Disturbed(self.plant, added)
            try:
                episode = self.drive(cast(Plant, disturbed), job)
            except PlantHungError:
                raise
            except XilrlError as error:
                cause = str(error)
                continue
            self.steps, cause = self.steps + episode.steps, episode.cause or cause
            if episode.steps:
                trials[number] = Trial(episode, np.array(disturbed.advice[: episode.steps]))
        if not trials:
            raise XilrlError(cause or "the plant's episodes end before their first step")
        return trials

    @property
    def _shape(self) -> tuple[int, int, int]:
        return len(self.jobs), max(job.max_steps for job in self.jobs), len(self.plant.signature.actions)


class _Disturbed:
    """The plant with a reference that is disturbed. One that has none gets the middle of each range in its place."""

    has_reference = True

    def __init__(self, plant: Plant, disturbance: Floats) -> None:
        self._plant, self._disturbance, self._actions = plant, disturbance, plant.signature.actions
        self._low, self._high = np.array([(action.low, action.high) for action in self._actions]).T
        self.advice: list[Floats] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plant, name)

    def reset(self, scenario: Scenario) -> Values:
        self.advice.clear()
        return self._plant.reset(scenario)

    def reference(self) -> Floats:
        wanted = (self._low + self._high) / 2
        if self._plant.has_reference:
            wanted = checked(self._plant.reference(), self._actions, "action").clip(self._low, self._high)
        added = self._disturbance[min(len(self.advice), len(self._disturbance) - 1)]
        self.advice.append(wanted)
        return np.asarray((wanted + added * (self._high - self._low) / 2).clip(self._low, self._high))
