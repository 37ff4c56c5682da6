"""Which episodes a run asks for. That follows from its config alone, never from its minions."""

import hashlib
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from xilrl.config.variation import drawn
from xilrl.master.traffic import Traffic
from xilrl.protocol.drive import Drive, random_segment, segment_at
from xilrl.protocol.job import Exploration, Job, Scenario
from xilrl.protocol.policy import Policy

VALIDATION_SEED = 1_000_000
"""The same for all runs, so that their validations compare."""
VARIED_SEED, UNSEEN_SEED, VERIFICATION_SEED = 3_000_000, 4_000_000, 5_000_000
"""Each is the first of a series. Only the first series has a say in the choice of a checkpoint."""

_GOLDEN = (5**0.5 - 1) / 2  # Its multiples lie more evenly between whole numbers than those of any other.


class Schedule(NamedTuple):
    run: str
    seed: int
    sample_time_s: float
    episode_steps: int
    training_drives: Sequence[Drive]
    repeats: int
    """This many training episodes in a row drive the same segment, each with its own seed."""
    validation_drives: Sequence[Drive]
    validation_episodes: int
    spread_over: int | None = None
    """With this many segments to a cycle, they are spread evenly: a few random ones would leave gaps."""
    paired: bool = False
    """Whether each second training episode is the one before it again, with the opposite noise."""
    smoothing: float = 0.0
    vary: Mapping[str, Any] = {}
    traffic: Traffic | None = None
    """For a plant that follows drive cycles."""
    generated: float = 0.0
    """The share of the training segments that come from it."""
    varied_episodes: int = 0
    perturb: Mapping[str, Any] = {}

    def training_job(self, policy: Policy | None, cycle: int, index: int, max_steps: int) -> Job:
        number, mirrored = divmod(index, 2) if self.paired else (index, 0)
        seed, drive = int(np.random.default_rng([self.seed, cycle, number, 0]).integers(2**32)), None
        if self.training_drives:
            drive = self._segment(cycle, number // self.repeats, max_steps * self.sample_time_s)
            max_steps = drive.steps(self.sample_time_s)
        rng = np.random.default_rng([self.seed, cycle, number // self.repeats, 7])
        scenario = Scenario(seed=seed, purpose="train", drive=drive, variation=drawn(self.vary, rng))
        job = self._job(policy, f"{cycle}-train-{index}", scenario, max_steps)
        exploration = Exploration(smoothing=self.smoothing, mirrored=bool(mirrored))
        return job.replace(exploration=exploration, perturbation=drawn(self.perturb, rng))

    def repeated(self, job: Job) -> Hashable | None:
        """What a training job has in common with its repeats, if it has any."""
        drive = job.scenario.drive
        if self.paired:
            return job.scenario.seed, drive and drive.offset_s
        return (drive.name, drive.offset_s) if drive and self.repeats > 1 else None

    def validation_jobs(self, policy: Policy | None, cycle: int) -> list[Job]:
        """Each whole drive cycle, or the plant's own episode, from each of the validation's starts."""
        jobs: list[Job] = []
        for drive in self.validation_drives or [None]:  # type: ignore[list-item]
            steps = drive.steps(self.sample_time_s) if drive else self.episode_steps
            for start in range(self.validation_episodes):
                scenario = Scenario(seed=VALIDATION_SEED + start, purpose="validate", drive=drive)
                job = self._job(policy, f"{cycle}-validate-{len(jobs)}", scenario, steps)
                jobs.append(job.replace(traces=True))
        return jobs

    def varied_jobs(self, policy: Policy | None, cycle: int) -> list[Job]:
        """The rest of a validation."""
        seeds = range(VARIED_SEED, VARIED_SEED + self.varied_episodes)
        return [self.drawn_job(policy, seed, f"{cycle}-validate-{seed}") for seed in seeds]

    def unseen_jobs(self, policy: Policy | None, count: int) -> list[Job]:
        return [self.drawn_job(policy, seed, f"unseen-{seed}") for seed in range(UNSEEN_SEED, UNSEEN_SEED + count)]

    def drawn_job(self, policy: Policy | None, seed: int, place: str = "drawn") -> Job:
        """An episode without exploration, whose variation and generated drive follow from `seed` alone."""
        drive, steps = None, self.episode_steps
        if self.traffic:
            steps = min(steps, max(drive.steps(self.sample_time_s) for drive in self.training_drives))
            drive = self.traffic.drive(steps * self.sample_time_s, np.random.default_rng([seed, 8]))
        return self._job(policy, place, Scenario(seed=seed, drive=drive, variation=self.variation(seed)), steps)

    def variation(self, seed: int) -> dict[str, Any]:
        return drawn(self.vary, np.random.default_rng([seed, 7]))

    def plant_s(self, steps: int, validations: int, reset_s: float) -> float:
        """The plant's time for a cycle of `steps` and for `validations`, if no episode ends early."""
        length = min([self.episode_steps, *(drive.steps(self.sample_time_s) for drive in self.training_drives)])
        training_s = max(steps, length) * self.sample_time_s + -(-steps // length) * reset_s
        drives_s = [drive.duration_s for drive in self.validation_drives] or [self.episode_steps * self.sample_time_s]
        return training_s + validations * self.validation_episodes * sum(drive_s + reset_s for drive_s in drives_s)

    def _segment(self, cycle: int, number: int, duration_s: float) -> Drive:
        if self.traffic and (rng := np.random.default_rng([self.seed, cycle, number, 8])).random() < self.generated:
            return self.traffic.drive(duration_s, rng)
        if self.spread_over is None:
            return random_segment(
                self.training_drives, duration_s, np.random.default_rng([self.seed, cycle, number, 1])
            )
        place = np.random.default_rng(self.seed).random() + (cycle * self.spread_over + number) * _GOLDEN
        return segment_at(self.training_drives, duration_s, place % 1)

    def _job(self, policy: Policy | None, place: str, scenario: Scenario, max_steps: int) -> Job:
        # The id pins the content. A resumed run finds its stored episodes by it, and an episode from any
        # other policy can never pass for a fresh one.
        content = f"{policy.hash if policy else 'reference'} {scenario.seed} {max_steps}"
        digest = hashlib.sha256(content.encode()).hexdigest()[:8]
        return Job(id=f"{self.run}-{place}-{digest}", policy=policy, scenario=scenario, max_steps=max_steps)


class Place(NamedTuple):
    """Where a job stands in its run's schedule. Places sort in the order in which the run asks for them."""

    run: str
    cycle: int
    validates: bool
    number: int


def place_of(job: str) -> Place | None:
    found = re.match(r"(.+?)-(\d+)-(train|validate)-(\d+)", job)
    return Place(found[1], int(found[2]), found[3] == "validate", int(found[4])) if found else None


def is_unseen(job: str) -> bool:
    """Whether nothing may ever be learned from this job's episode."""
    return "-unseen-" in job


def follows_learning(job: str, run: str, cycle: int) -> bool:
    """Whether `run` asks for the job with this id only after it has learned from the training episodes of `cycle`."""
    place = place_of(job)
    return place is not None and place.run == run and (place.cycle, place.validates) > (cycle, False)
