"""Agent and reference in the same new scenario."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from pydantic import Field, JsonValue

from xilrl.master.schedule import Schedule
from xilrl.plants.variants import Variants
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats, Record
from xilrl.runs.score import episode_figures
from xilrl.verification.margins import Drive, attempt

RETURN = "return"


class Conditions(Record):
    """With the run's config, all that a scenario follows from."""

    seed: int = Field(ge=0, lt=2**32)
    drive_seed: int = Field(ge=0, lt=2**32)
    """Of the generated drive, where the plant follows one."""
    variation: dict[str, JsonValue] = Field(default_factory=dict)

    @classmethod
    def drawn(cls, schedule: Schedule, seed: int) -> Self:
        return cls(seed=seed, drive_seed=seed, variation=schedule.variation(seed))

    def job(self, schedule: Schedule, policy: Policy | None) -> Job:
        job = schedule.drawn_job(policy, self.drive_seed)
        return job.replace(scenario=job.scenario.replace(seed=self.seed, variation=self.variation))


class Outcome(NamedTuple):
    job: Job
    episode: Episode | None
    figures: dict[str, float]
    """An episode that is cut short collects less cost, so it has only its terms' means over the steps that it took."""

    @property
    def problem(self) -> str | None:
        if self.episode is None:
            return "the plant raised an error"
        return None if self.episode.complete else self.episode.cause or self.episode.ending


class Trial(NamedTuple):
    conditions: Conditions
    agent: Outcome
    reference: Outcome | None


class Model(NamedTuple):
    """A simulated plant with its variants, and the agent that is to be verified on it."""

    variants: Variants
    schedule: Schedule
    drive: Drive
    """It gives episodes of the policy's signature, for the reference too."""
    policy: Policy
    factors: Floats

    @property
    def controllers(self) -> Sequence[Policy | None]:
        """None stands for the reference."""
        return [self.policy, None] if self.variants.plant({}).has_reference else [self.policy]

    def trial(self, conditions: Conditions, *, traces: bool = False) -> Trial:
        jobs = [conditions.job(self.schedule, policy).replace(traces=traces) for policy in self.controllers]
        agent, *reference = map(self._outcome, jobs)
        return Trial(conditions, agent, reference[0] if reference else None)

    def _outcome(self, job: Job) -> Outcome:
        episode = attempt(self.drive, self.variants.plant(job.scenario.variation), job)
        if episode is None:
            return Outcome(job, episode, {})
        signature = self.policy.signature
        if episode.complete:
            return Outcome(job, episode, episode_figures(episode, self.factors, signature, job.max_steps))
        means = zip(signature.rewards, episode.terms.mean(axis=0).tolist(), strict=True)
        return Outcome(job, episode, {term.name: mean for term, mean in means if term.name not in episode.metrics})
