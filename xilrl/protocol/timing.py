"""How a rig's time was spent, and which rig's."""

from typing import Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from xilrl.protocol.record import Record, Vector


class RigTime(Record):
    """Seconds of a rig's time, by purpose."""

    training_s: NonNegativeFloat = 0.0
    validation_s: NonNegativeFloat = 0.0
    reset_s: NonNegativeFloat = 0.0
    transfer_s: NonNegativeFloat = 0.0
    """Loading weights."""
    waiting_s: NonNegativeFloat = 0.0
    """Everything else: the rig was free, and had no job."""

    def __add__(self, other: Self) -> Self:
        return self.replace(**{name: seconds + getattr(other, name) for name, seconds in self})

    @property
    def total_s(self) -> float:
        return float(sum(seconds for _, seconds in self))


class RigIdentity(Record):
    """Which rig drove an episode. Figures compare only where this is equal."""

    name: str = Field(min_length=1, max_length=200)
    serial: str = Field(default="", max_length=80)
    """Tells rigs of one name apart: it stands for a rig's logbook, or for a virtual rig's gap."""
    virtual: bool = False

    def __str__(self) -> str:
        serial = f" ({self.serial})" if self.serial else ""
        return f"the virtual rig{serial}, not hardware" if self.virtual else f"the rig '{self.name}'{serial}"


class ActuatorLimits(Record):
    """What a rig has imposed on an action, and an export therefore keeps."""

    fallback: float
    rate_limit: PositiveFloat | None = None


class Timing(Record):
    """Of one episode on a rig. The vectors are empty where the policy ran on the target."""

    spent: RigTime
    upkeep_s: NonNegativeFloat = 0.0
    """The part of `spent.reset_s` that the next episode will not need again."""
    rig: RigIdentity | None = None
    knows_reference: bool = False
    """Whether the rig can tell the actions of its own controller."""
    shown: tuple[str, ...] = ()
    """Otherwise, the actions that its variables showed. That is good enough for reward terms, not for learning."""
    unwatched: tuple[str, ...] = ()
    """The observations that would not have been found frozen."""
    limits: tuple[ActuatorLimits, ...] = ()
    """For each action."""
    overruns: NonNegativeInt = 0
    """Deadlines that were missed by more than a tenth of the period."""
    lateness_s: Vector = Field(default_factory=lambda: np.zeros(0))
    """For each deadline, how much later the command had been sent, or was given up."""
    sample_age_s: Vector = Field(default_factory=lambda: np.zeros(0))
    """And how long before that its sample had arrived."""
    recorded: str | None = Field(default=None, pattern=r"^\d{4}-\d\d-\d\d \d\d:\d\d$")
    """When the episode was driven, if it comes from the rig's record and has cost no time now."""
