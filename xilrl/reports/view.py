"""What is worth showing of a plant, as data. A plant that nobody has described gets it from its signature."""

from collections.abc import Mapping
from typing import NamedTuple

from xilrl.protocol.record import Floats
from xilrl.protocol.signature import RewardTerm, Signature
from xilrl.runs.signals import TARGET_SPEED, term_signal

LOWER, NEITHER, HIGHER = -1, 0, 1


class Quantity(NamedTuple):
    label: str
    unit: str = ""
    better: int = NEITHER

    @property
    def title(self) -> str:
        return f"{self.label} [{self.unit}]" if self.unit else self.label


class Lane(NamedTuple):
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
    reach: float | None = None
    """The axis then goes from 0 at least this far, so that rounding errors do not look like events."""


class OperatingMap(NamedTuple):
    """A map over two signals, such as an engine's consumption over its speed and torque."""

    signals: tuple[str, str]
    quantities: tuple[Quantity, Quantity, Quantity]
    x: Floats
    y: Floats
    z: Floats
    """A row for each `y`."""
    levels: tuple[float, ...]
    ceiling: Floats
    """The highest `y` at each `x`."""


class PlantView(NamedTuple):
    quantities: Mapping[str, Quantity]
    """What to call the plant's metrics, and the reward terms that have no metric, by `term_signal`."""
    lanes: tuple[Lane, ...]
    headline: tuple[str, ...] = ()
    """The quantities that decide. Without any, the first few do."""
    trade_off: tuple[str, str] | None = None
    trace_units: Mapping[str, str] = {}
    operating_map: OperatingMap | None = None

    def quantity(self, name: str) -> Quantity:
        """An own plant's metric has its unit in its name, and nothing says which way is better."""
        return self.quantities.get(name, Quantity(name))


def view_from_signature(signature: Signature, weights: Mapping[str, float]) -> PlantView:
    terms = [term for term in signature.plant_rewards if weights.get(term.name, term.weight)]
    corrections = [term for term in signature.rewards if term.source == "correction"]
    integrals = {term_signal(term.name): integral_of(term) for term in terms}
    first, *others = [*integrals] or [""]
    return PlantView(
        quantities=integrals,
        lanes=(
            *(Lane(action.name, f"Action: {action.name}", actuator=True, held=True) for action in signature.actions),
            *(Lane(term_signal(term.name), f"Reward term: {term.name}") for term in terms),
            *(Lane(term_signal(term.name), "Correction by the limits", reach=1e-3) for term in corrections),
            Lane(TARGET_SPEED, "Speed of the drive cycle"),
            *(Lane(observation.name, observation.name) for observation in signature.observations),
        ),
        trade_off=(first, others[0]) if others else None,
    )


def integral_of(term: RewardTerm) -> Quantity:
    unit = term.unit.removesuffix("/s") if term.unit.endswith("/s") else f"{term.unit}·s" if term.unit else "s"
    return Quantity(f"{term.name}, integrated", unit, LOWER if term.kind == "cost" else HIGHER)
