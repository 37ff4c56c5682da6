"""What many scenarios tell of one figure, and of the failures."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from xilrl.config.requirements import Requirement
from xilrl.protocol.record import Record
from xilrl.verification.confidence import mean_allowance, share_bound
from xilrl.verification.scenarios import Outcome, Trial


class Sample(Record):
    scenario: int
    """Its seed."""
    agent: float
    reference: float | None


class Estimate(Record):
    """Means over the scenarios. All but `holds` is None where none gave the figure."""

    requirement: str
    figure: str
    holds: bool = False
    """Whether `bound` is within `limit`."""
    agent: float | None = None
    reference: float | None = None
    limit: float | None = None
    bound: float | None = None
    """The agent's mean at the unfavourable end of its confidence interval."""
    beyond: int | None = None
    """The scenarios that are beyond the limit on their own."""
    beyond_share_bound: float | None = None
    worst: Sample | None = None
    samples: tuple[Sample, ...] = ()

    @property
    def stated(self) -> Requirement:
        return Requirement.read(self.requirement)

    @classmethod
    def of(cls, requirement: Requirement, trials: Sequence[Trial]) -> Self:
        """Against the reference, each scenario is compared with itself, which takes out most of the scatter."""
        name, relative = requirement.figure, requirement.bound == "reference"
        samples = [
            Sample(scenario=conditions.seed, agent=ours.figures[name], reference=theirs and theirs.figures.get(name))
            for conditions, ours, theirs in trials
            if name in ours.figures
        ]
        pairs = [sample for sample in samples if sample.reference is not None]
        if not (samples := pairs if relative and pairs else samples):
            return cls(requirement=str(requirement), figure=name)
        values = np.array([sample.agent for sample in samples])
        limits = np.array([requirement.limit({name: s.reference or 0.0}) for s in samples], float)
        excesses = requirement.sign * (values - limits)
        allowance, beyond = mean_allowance(excesses), int((excesses > 0).sum())
        estimate = cls(
            requirement=str(requirement),
            figure=name,
            agent=values.mean(),
            reference=np.mean([sample.reference or 0.0 for sample in pairs]) if pairs else None,
            bound=None if allowance is None else values.mean() + requirement.sign * allowance,
            worst=samples[excesses.argmax()],
            samples=samples,
        )
        if relative and not pairs:
            return estimate
        return estimate.replace(
            holds=allowance is not None and bool(excesses.mean() + allowance <= 0),
            limit=limits.mean(),
            beyond=beyond,
            beyond_share_bound=share_bound(beyond, len(samples)),
        )


class Failures(Record):
    scenarios: dict[int, str]
    """By its seed, why each did not finish."""
    share_bound: float

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> Self:
        failed = {outcome.job.scenario.seed: outcome.problem[-200:] for outcome in outcomes if outcome.problem}
        return cls(scenarios=failed, share_bound=share_bound(len(failed), len(outcomes)))
