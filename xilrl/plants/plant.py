"""The interface that every plant implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from xilrl.protocol.episode import Ending
from xilrl.protocol.job import Scenario, Stage
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature
from xilrl.protocol.view import PlantView

Values = Sequence[float] | Floats


class Step(NamedTuple):
    """What a plant reports after one sample time."""

    observations: Values
    """In the order of `signature.measured`."""
    rewards: Values
    """Unweighted, in the order of `signature.plant_rewards`."""
    ending: Ending | None = None
    """None while the episode can go on. With "interrupted", this step is discarded."""
    cause: str = ""


class Plant(ABC):
    """A system to control, in physical units. A config's `[plant.parameters]` are its keyword arguments."""

    signature: Signature
    episode_steps: int = 1000
    """The length of an episode, unless the config or a drive cycle sets another."""
    hang_after_s: float | None = None
    """How long its set-up, a reset or a step may take. Only a plant that stands still for minutes needs to say."""
    default_cycle: str | None = None
    """A plant that follows drive cycles names the one to use where the config has none."""
    stage: Stage = "mil"
    """A plant that is real hardware says "hil"."""
    guards: ClassVar[Mapping[str, Any]] = {}
    """What that hardware tolerates, with the keys of a rig file."""

    @abstractmethod
    def reset(self, scenario: Scenario) -> Values:
        """Start an episode and return its first observations. One seed must give one episode."""

    @abstractmethod
    def step(self, action: Floats) -> Step:
        """Hold `action`, which is within its limits, for one sample time."""

    def reference(self) -> Values:
        """The action that a conventional controller would take now. Optional: it is the agent's rival."""
        raise NotImplementedError

    def readback(self) -> Values | None:
        """Where the actuators stand after `reset`, which is where rate limits start. Optional."""
        return None

    def on_a_rig(self, gap: Mapping[str, Any]) -> tuple["Plant", Mapping[str, Any]]:
        """The plant with the tables of a gap file that only it knows, and the tables that are left. Optional."""
        return self, gap

    def metrics(self) -> dict[str, float]:
        """Totals of the episode so far, with the unit in each name."""
        return {}

    def report_view(self) -> PlantView | None:
        """What a report shows of the plant. Optional. It is asked for before any reset, and stored with the run."""
        return None

    def close(self) -> None:  # noqa: B027  # Most plants hold nothing.
        """Release what the plant holds."""

    @property
    def has_reference(self) -> bool:
        return type(self).reference is not Plant.reference
