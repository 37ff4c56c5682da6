"""The TOML file that makes a plant of an FMU."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from xilrl.errors import XilrlError
from xilrl.protocol.job import MAX_EPISODE_STEPS
from xilrl.protocol.record import Settings
from xilrl.protocol.signals import Action, Bound, Condition, Name, Observation, RewardTerm

Value = bool | int | float | str
Pair = Annotated[list[float], Field(min_length=2, max_length=2)]
Form = Literal["value", "absolute", "square", "positive", "negative"]

_OWN_KEYS = {
    "added": "remove it",
    "base": "for a correction, give each action a `reference` and set algorithm.residual in the config",
}


class _SignalEntry(Settings):
    @model_validator(mode="before")
    @classmethod
    def _refuse_own_keys(cls, data: Any) -> Any:
        for key, instead in _OWN_KEYS.items():
            if isinstance(data, dict) and key in data:
                raise ValueError(f"the key '{key}' is xilrl's own: {instead}")
        return data


class ObservationEntry(Observation, _SignalEntry):
    unit: str = ""
    """The FMU's, if left out."""
    variable: str | None = None
    """The observation's name, if left out."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.derived and self.variable:
            raise ValueError(f"'{self.name}' is either a variable or derived, not both")
        return self


class ActionEntry(Action, _SignalEntry):
    unit: str = ""
    variable: str | None = None
    reference: str | float | None = None
    """What a conventional controller would do: a variable, or a constant."""
    readback: str | float | None = None
    """Where the actuator stands at the start: a variable, or a constant."""


class Formula(Settings):
    """`scale * form(variable - minus)`."""

    variable: str | None = None
    minus: str | float = 0.0
    form: Form = "value"
    scale: float = 1.0


class RewardEntry(RewardTerm, Formula, _SignalEntry):
    unit: str = ""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.source == "plant" and self.variable is None:
            raise ValueError(f"'{self.name}' needs a variable, or a `source` other than 'plant'")
        if self.source != "plant" and self.model_fields_set & set(Formula.model_fields):
            raise ValueError(f"'{self.name}' has the source '{self.source}', so it takes no formula")
        return self


class MetricEntry(Formula):
    name: Name
    variable: str
    total: Literal["last", "integral", "mean", "max", "min"] = "last"


class FailureEntry(Condition):
    """Here `signal` is a variable, which the policy need not see."""

    model_config = ConfigDict(strict=True)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError(f"the failure of '{self.signal}' needs above or below")
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ValueError(
                f"'{self.signal}' is never above {self.above:g} and below {self.below:g} at once; "
                "write two failures, one for each side"
            )
        return self


class ScenarioEntry(Settings):
    """A value that the episode sets: for a `variable` of the FMU, or under a `name` that the FMU lacks."""

    variable: str | None = None
    name: Name | None = None
    unit: str = ""
    value: Value | None = None
    uniform: Pair | None = None
    normal: Pair | None = None
    """The mean and the standard deviation."""
    choice: list[Value] | None = Field(default=None, min_length=1)
    drive: Literal["speed", "grade"] | None = None

    @property
    def key(self) -> str:
        return self.variable or self.name or ""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.variable is None) == (self.name is None):
            raise ValueError("give either the FMU's variable, or a name for a value that the FMU lacks")
        if sum(x is not None for x in (self.value, self.uniform, self.normal, self.choice, self.drive)) != 1:
            raise ValueError(f"'{self.key}' needs exactly one of value, uniform, normal, choice and drive")
        if self.uniform and self.uniform[0] > self.uniform[1]:
            raise ValueError(f"'{self.key}' needs uniform = [low, high], with the lower number first")
        if self.normal and self.normal[1] < 0:
            raise ValueError(f"'{self.key}' needs normal = [mean, deviation], with a deviation of 0 or more")
        return self


class Description(Settings):
    fmu: str
    sample_time_s: PositiveFloat
    episode_steps: int = Field(default=1000, gt=0, le=MAX_EPISODE_STEPS)
    stop_time_s: PositiveFloat | Literal[False] | None = None
    """What the FMU is told as the simulation's end. Unset: a time that no episode reaches. False: none."""
    substeps: PositiveInt = 1
    """Communication steps per sample time, for an FMU whose solver takes only one step in each."""
    timeout_s: PositiveFloat = 60.0
    """A reset or a step that takes longer counts as hung."""
    default_cycle: str | None = None
    on_stop: Literal["failed", "terminated"] = "failed"
    """How an episode ends if the FMU asks to stop. A stop that counted as complete would cut its costs."""
    process_per_episode: bool = False
    observations: list[ObservationEntry] = Field(min_length=1)
    actions: list[ActionEntry] = Field(min_length=1)
    rewards: list[RewardEntry] = Field(min_length=1)
    bounds: list[Bound] = Field(default_factory=list)
    scenario: list[ScenarioEntry] = Field(default_factory=list)
    failures: list[FailureEntry] = Field(default_factory=list)
    metrics: list[MetricEntry] = Field(default_factory=list)


def read_description(path: Path) -> Description:
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise XilrlError(f"the plant description {path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise XilrlError(f"{path} is not UTF-8 text; save it with that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise XilrlError(f"{path} is not valid TOML: {error}") from None
    return Description.parse(data, path)
