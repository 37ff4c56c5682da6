"""What a report shows of a plant, as data. docs/reports.md describes it."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PlainSerializer, model_validator

from xilrl.errors import suggest
from xilrl.protocol.record import Record, Table, Vector
from xilrl.protocol.signature import Signature

TARGET_SPEED = "target_speed_kmh"

_AS_LISTS = PlainSerializer(lambda array: array.tolist())


def term_signal(name: str) -> str:
    """A reward term may have the name of an observation."""
    return f"reward_{name}"


class Quantity(Record):
    label: str
    unit: str = ""
    better: Literal["lower", "higher"] | None = None

    @property
    def title(self) -> str:
        return f"{self.label} [{self.unit}]" if self.unit else self.label

    @property
    def sign(self) -> int:
        """Of a change for the better."""
        return {"lower": -1, None: 0, "higher": 1}[self.better]


class Lane(Record):
    """One plot of the validation drive."""

    signal: str
    label: str
    target: str | None = None
    """A signal to draw behind it."""
    balance_unit: str | None = None
    """With this, the lane shows the integral of agent minus reference, which has this unit."""
    actuator: bool = False
    """How far an actuator travels in all tells of its wear, and of a controller that chatters."""
    held: bool = False
    """Whether the signal keeps its value for a step, as an action does."""
    full_scale: float | None = None
    """The axis then goes from 0 at least this far, so that rounding errors do not look like events."""


class OperatingMap(Record):
    """A map over two signals, such as an engine's consumption over its speed and torque."""

    signals: tuple[str, str]
    quantities: tuple[Quantity, Quantity, Quantity]
    x: Annotated[Vector, _AS_LISTS]
    y: Annotated[Vector, _AS_LISTS]
    z: Annotated[Table, _AS_LISTS]
    """A row for each `y`. Lower is better."""
    levels: tuple[float, ...]
    ceiling: Annotated[Vector, _AS_LISTS]
    """The highest `y` at each `x`."""

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        if any(len(axis) < 2 or (np.diff(axis) <= 0).any() for axis in (self.x, self.y)):
            raise ValueError("x and y must each have two values or more, which rise")
        if self.z.shape != (len(self.y), len(self.x)) or len(self.ceiling) != len(self.x):
            raise ValueError("z needs a row for each y and a column for each x, and ceiling a value for each x")
        return self


class PlantView(Record):
    """Quantities, lanes and a trade-off that are left out follow from the signature."""

    quantities: dict[str, Quantity] = Field(default_factory=dict)
    """What to call the plant's metrics, and the reward terms that have no metric, by `term_signal`."""
    lanes: tuple[Lane, ...] = ()
    headline: tuple[str, ...] = ()
    """The quantities that decide. Without any, the first few do."""
    trade_off: tuple[str, str] | None = None
    trace_units: dict[str, str] = Field(default_factory=dict)
    """Of a compiled plant's signals beyond its signature."""
    operating_map: OperatingMap | None = None

    def quantity(self, name: str) -> Quantity:
        """A metric that is not described has its unit in its name, and nothing says which way is better."""
        return self.quantities.get(name) or Quantity(label=name)

    def problems(self, signature: Signature) -> list[str]:
        known = [signal.name for signal in signature.observations] + [action.name for action in signature.actions]
        known += [*(term_signal(term.name) for term in signature.rewards), TARGET_SPEED, *self.trace_units]
        named = [name for lane in self.lanes for name in (lane.signal, lane.target) if name is not None]
        named += self.operating_map.signals if self.operating_map else ()
        return [f"there is no signal '{name}': {suggest(name, known)}" for name in named if name not in known]
