"""What happened between one reset of a plant and the next."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from xilrl.protocol.record import Record, Table, Vector
from xilrl.protocol.signature import Signature
from xilrl.protocol.timing import Timing

Ending = Literal["truncated", "terminated", "failed", "interrupted"]
"""Time was up; the task reached its normal end; the plant failed; or a fault outside the task cut it short."""


class Episode(Record):
    """Every table has a row per step, and `observations` one more for the final state."""

    observations: Table
    """The measured observations, in physical units."""
    distribution: Table
    """The network's outputs. No columns under the reference controller."""
    sampled: Table
    """The draw from it, which counts a discrete action's values from 0. No columns under the reference either."""
    applied: Table
    """The actions after all limits, in physical units."""
    terms: Table
    """The reward terms, unweighted."""
    present: Vector | None = None
    """Where the actuators stood before the first step. Unset: as in that step."""
    memory: Vector | None = None
    """All observations of the step before, where this is a later part of an episode."""
    ending: Ending
    cause: str = Field(default="", max_length=20_000)
    """Why the episode failed or was interrupted."""
    metrics: dict[str, float] = Field(default_factory=dict, max_length=1000)
    traces: dict[str, Vector] = Field(default_factory=dict)
    plant_s: NonNegativeFloat
    """Time on the plant's clock."""
    wall_s: NonNegativeFloat
    timing: Timing | None = None
    """Only from a rig."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        rows = {len(self.observations) - 1, len(self.distribution), len(self.sampled), len(self.terms)}
        if rows != {self.steps}:
            raise ValueError("the tables disagree about the number of steps")
        if self.steps == 0 and self.ending != "interrupted":
            raise ValueError("the episode has no steps")
        return self

    @property
    def steps(self) -> int:
        return len(self.applied)

    @property
    def complete(self) -> bool:
        """Whether the return can be compared with others: an episode cut short collects less cost."""
        return self.ending in ("truncated", "terminated")

    @property
    def terminal(self) -> bool:
        """Whether nothing could have followed, so that the final state has no value."""
        return self.ending in ("terminated", "failed")

    @property
    def has_actions(self) -> bool:
        """Most rigs cannot tell what their own controller did: `applied` then holds only the fallback actions."""
        return self.timing is None or self.timing.knows_reference or self.sampled.shape[1] > 0

    def fits(self, signature: Signature) -> bool:
        widths = self.observations.shape[1], self.applied.shape[1], self.terms.shape[1]
        starts = (self.present, signature.actions), (self.memory, signature.observations)
        return widths == (len(signature.measured), len(signature.actions), len(signature.rewards)) and all(
            values is None or len(values) == len(signals) for values, signals in starts
        )
