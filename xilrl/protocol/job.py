"""What a master asks of a minion."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue, NonNegativeFloat

from xilrl.protocol.drive import Drive
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Record
from xilrl.protocol.signature import Signature

MAX_EPISODE_STEPS = 10_000_000

# Identifiers end up in file names.
Id = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,79}$")]
Stage = Literal["mil", "hil"]
Purpose = Literal["train", "validate"]


class Task(Record):
    """What all jobs of a run have in common."""

    run: Id
    """The ids of the run's jobs start with this."""
    stage: Stage
    signature: Signature
    plant: str | None
    """The name of a built-in plant, or None where each minion brings the plant."""
    parameters: dict[str, JsonValue]
    gap: dict[str, JsonValue] | None = None
    """The imperfections that a simulated plant is to have."""
    trained: bool = False
    """Whether the run started from a policy that had passed a validation. Most rigs accept no other."""
    explore: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """The most that exploration should add to each action on a rig, which may allow less still."""


class Scenario(Record):
    """The conditions of one episode. A plant draws all its randomness from `seed`."""

    seed: int = Field(default=0, ge=0, lt=2**32)
    purpose: Purpose = "validate"
    """A policy explores only in training."""
    drive: Drive | None = None
    variation: dict[str, JsonValue] = Field(default_factory=dict)
    """What a config's `[vary]` has drawn, as the tables of a gap file. The plant has been built with it."""


class Exploration(Record):
    """How a simulated training episode's noise is made from the draws of its seed."""

    smoothing: float = Field(default=0.0, ge=0, lt=1)
    """The correlation of one step's noise with the next one's. A rig has its own."""
    mirrored: bool = False
    """Whether each draw has the opposite sign."""


class Job(Record):
    """One episode to run."""

    id: Id
    policy: Policy | None
    """None stands for the plant's reference controller."""
    scenario: Scenario
    max_steps: int = Field(gt=0, le=MAX_EPISODE_STEPS)
    traces: bool = False
    exploration: Exploration = Exploration()
    perturbation: dict[str, JsonValue] = Field(default_factory=dict)
    """The `actions` table of a gap file, for imperfections that come on top of those that the plant has."""
