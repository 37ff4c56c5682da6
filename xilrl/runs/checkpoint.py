"""Everything about a run at the end of one cycle."""

from typing import ClassVar, Self

from pydantic import Field

from xilrl.learning.compliance import Compliance
from xilrl.learning.steering import Price
from xilrl.policies.coverage import Coverage, Region
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats, Record, Vector32
from xilrl.protocol.signature import Signature
from xilrl.protocol.timing import RigTime
from xilrl.runs.archive import Archived
from xilrl.runs.episodes import Usage
from xilrl.runs.score import Comparison, Score, named_factors


class Progress(Record):
    cycle: int = 0
    steps: int = 0
    """Training steps. Validation counts only towards the two times."""
    plant_s: float = 0.0
    wall_s: float = 0.0
    rig_time: RigTime | None = None
    """Only in a HiL stage, as are the overruns."""
    overruns: int = 0
    best_cycle: int | None = None
    best: Score | None = None
    reference: Score | None = None
    stale_validations: int = 0
    """How many in a row have brought no gain."""
    fall_backs: int = 0
    prices: dict[str, Price] = Field(default_factory=dict)
    """What training adds to the weight of each requirement's term."""
    unseen: Comparison | None = None
    """The best agent on new scenarios, once a simulated run has finished."""

    @property
    def headline(self) -> Comparison:
        return self.unseen or Comparison(agent=self.best, reference=self.reference, cycle=self.best_cycle)

    @property
    def fails_more(self) -> bool:
        """Whether the best agent has failed in more of the new scenarios than the reference."""
        agent, reference = (self.unseen.agent, self.unseen.reference) if self.unseen else (None, None)
        return agent is not None and agent.failures > (reference.failures if reference else 0)

    @property
    def misses(self) -> list[Compliance]:
        """The requirements that the best agent misses in its validation, or else on the new scenarios."""
        return next((score.misses for score in (self.best, self.headline.agent) if score and score.misses), [])

    def booked(self, usage: Usage) -> Self:
        """A rig's hours count even where the episode was lost, or came too late to be used."""
        return self.replace(plant_s=usage.plant_s, rig_time=usage.rig_time, overruns=usage.overruns)

    def with_terms_named(self, signature: Signature, factors: Floats) -> Self:
        """A stored score may hold only the sums of its reward terms."""
        named = named_factors(signature, factors)
        best, reference = (one and one.replace(factors=one.factors or named) for one in (self.best, self.reference))
        return self.replace(best=best, reference=reference)


class Checkpoint(Archived):
    """There is no random state in it: every draw is seeded from the run's seed and the cycle."""

    FORMAT: ClassVar[str] = "xilrl checkpoint"
    VERSION: ClassVar[int] = 1

    progress: Progress
    policy: Policy
    validation: Score | None
    """None where this cycle's policy was not validated."""
    algorithm: str
    learner: dict[str, Vector32]
    """Critic, optimiser and whatever else the learner needs to go on exactly."""
    coverage: Coverage = Coverage()
    """Of all that this run, and the runs before it, have trained and validated on."""

    @property
    def region(self) -> Region:
        return self.coverage.region(self.policy.signature)

    @property
    def trained(self) -> bool:
        """Whether the policy has shown that it drives a whole validation without a failure."""
        return self.validation is not None and self.validation.problem is None
