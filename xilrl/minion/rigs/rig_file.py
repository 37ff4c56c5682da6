"""The rig file: which of a rig's variables stand for a signature's signals, and what the rig tolerates."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, JsonValue, NonNegativeFloat, PositiveFloat, PositiveInt

from xilrl.disk import read_toml
from xilrl.errors import XilrlError, suggest
from xilrl.plants.catalogue import find_plant
from xilrl.plants.fmu.units import same_unit
from xilrl.protocol.job import Id
from xilrl.protocol.record import Settings
from xilrl.protocol.signature import Action, Observation, RewardTerm, Signature


class Channel(Settings):
    variable: str
    unit: str
    """The variable's."""
    factor: float | None = None
    offset: float = 0.0
    """The signature's value is `factor * variable + offset`. All limits are in the signature's unit."""
    low: float
    high: float

    def to_rig(self, value: float) -> float:
        return (value - self.offset) / (self.factor or 1.0)


class Sensor(Channel):
    """A value beyond `low` and `high` cannot be true."""

    trip_below: float | None = None
    trip_above: float | None = None
    """The envelope: a value beyond it may well be true, and is a failure."""
    frozen_after: Annotated[int, Field(ge=1, le=1000)] | None = None
    """A signal that repeats its value this often is frozen."""


class Actuator(Channel):
    """The signature may not allow more than `low`, `high` and `rate_limit`."""

    rate_limit: PositiveFloat | None = None
    response: str
    """The observation that shows this action's effect first."""
    response_sign: Literal[-1, 1] = 1
    probe: PositiveFloat
    """The standard deviation with which `rig check --actuate` moves it."""
    most_delay_steps: Annotated[int, Field(ge=0, le=4)] = 2


class Handshake(Settings):
    counter: str
    """Counts the rig's samples, with 16 bits or more."""
    control: str
    enable: str
    alive: str


class Scenarios(Settings):
    request: str
    ready: str
    start: str | None = None
    seed: str | None = None
    cycle: str | None = None
    cycles: dict[str, int] = Field(default_factory=dict)
    start_s: str | None = None
    timeout_s: PositiveFloat = 300.0


class TroubleCodes(Settings):
    code: str
    clear: str
    harmless: list[int] = Field(default_factory=list)


class Block(Settings):
    hidden: list[PositiveInt]
    prefix: str = "xilrl."


class Safety(Settings):
    allow_untrained: bool = False
    most_trips: PositiveInt = 3
    state_folder: str | None = None


class Check(Settings):
    cycle: str | None = None
    start_s: NonNegativeFloat = 0.0
    steps: Annotated[int, Field(ge=30, le=10_000)] = 60


class RigSettings(Settings):
    name: Id
    plant: str | None = None
    signature: Signature | None = None
    policy_on: Literal["target", "pc"]
    speed: PositiveFloat = 1.0
    """Seconds on the rig's clock in one of ours."""
    driver: str
    connection: dict[str, JsonValue] = Field(default_factory=dict)
    observations: dict[str, Sensor]
    rewards: dict[str, Sensor] = Field(default_factory=dict)
    actions: dict[str, Actuator]
    metrics: dict[str, str] = Field(default_factory=dict)
    handshake: Handshake
    scenario: Scenarios | None = None
    trouble_codes: TroubleCodes | None = None
    block: Block | None = None
    safety: Safety = Safety()
    check: Check = Check()


class RigFile(NamedTuple):
    path: Path
    settings: RigSettings
    signature: Signature
    digest: str
    """Changes with any setting, and with any file that `[connection]` names."""

    @classmethod
    def read(cls, source: str | Path) -> Self:
        path = Path(source).absolute()
        tree = read_toml(path)
        if "signature" in tree:
            tree["signature"] = Signature.parse(tree["signature"], source, within="signature")
        settings = RigSettings.parse(tree, source)
        signature = _signature(settings, path)
        if problems := list(_problems(settings, signature)):
            raise XilrlError("\n  ".join([f"{source} has problems:", *problems]))
        digest = hashlib.sha256((settings.model_dump_json() + signature.model_dump_json()).encode())
        for named in _named_files(list(settings.connection.values()), path.parent):
            digest.update(named.read_bytes())
        return cls(path, settings, signature, digest.hexdigest())

    def cycle_number(self, cycle: str) -> int:
        """A cycle file is known by its name without the ending, and without the number that a run's copy has."""
        cycles = self.settings.scenario.cycles if self.settings.scenario else {}
        for name in (cycle, cycle.lower(), Path(cycle).stem, re.sub(r"^\d+-", "", Path(cycle).stem)):
            if name in cycles:
                return cycles[name]
        raise XilrlError(
            f"the drive cycle '{cycle}' is not in scenario.cycles of {self.path}: {suggest(cycle, cycles)}"
        )

    @property
    def period_s(self) -> float:
        """The sample time on our clock."""
        return self.signature.sample_time_s / self.settings.speed

    @property
    def sensors(self) -> dict[str, Sensor]:
        """The columns of a sample: the measured observations, then the plant's reward terms."""
        observations = {f"'{s.name}'": self.settings.observations[s.name] for s in self.signature.measured}
        rewards = {f"reward term '{t.name}'": self.settings.rewards[t.name] for t in self.signature.plant_rewards}
        return observations | rewards

    @property
    def actuators(self) -> list[Actuator]:
        return [self.settings.actions[action.name] for action in self.signature.actions]


def _signature(settings: RigSettings, path: Path) -> Signature:
    if settings.signature and not settings.plant:
        return settings.signature
    if settings.signature or not settings.plant:
        raise XilrlError(f"{path} needs either `plant`, whose signature the rig serves, or a [signature]")
    is_file = (path.parent / settings.plant.split(":")[0]).is_file()
    with closing(find_plant(str(path.parent / settings.plant) if is_file else settings.plant)({})) as plant:
        return plant.signature


def _named_files(value: Any, folder: Path) -> Iterator[Path]:
    if isinstance(value, list):
        for item in value:
            yield from _named_files(item, folder)
    elif isinstance(value, str) and len(value) < 250 and (folder / value).is_file():
        yield folder / value


def _problems(settings: RigSettings, signature: Signature) -> Iterator[str]:
    yield from _unmatched("observations", settings.observations, signature.measured)
    yield from _unmatched("rewards", settings.rewards, signature.plant_rewards)
    yield from _unmatched("actions", settings.actions, signature.actions)
    measured = [signal.name for signal in signature.measured]
    for action in signature.actions:
        if not (actuator := settings.actions.get(action.name)):
            continue
        key, remedy = f"actions.{action.name}", "narrow the signature and train with that"
        if action.low < actuator.low or action.high > actuator.high:
            yield f"{key}: the signature allows {action.low:g} to {action.high:g}, beyond low and high: {remedy}"
        if actuator.rate_limit and not (action.rate_limit and action.rate_limit <= actuator.rate_limit):
            yield f"{key}: the signature allows faster changes than rate_limit: {remedy}"
        if actuator.response not in measured:
            yield f"{key}.response is no measured observation: {suggest(actuator.response, measured)}"
    if settings.policy_on == "target" and not settings.block:
        yield 'policy_on = "target" needs a [block] with the hidden layers that the RL block was built for'
    cycles = settings.scenario.cycles if settings.scenario else {}
    if settings.scenario and bool(settings.scenario.cycle) != bool(cycles):
        yield "scenario.cycle and scenario.cycles need each other"
    if cycles and settings.check.cycle not in cycles:
        yield f"check.cycle must name the cycle that `rig check` drives: {suggest(str(settings.check.cycle), cycles)}"


def _unmatched(
    table: str, channels: Mapping[str, Channel], signals: Sequence[Observation | Action | RewardTerm]
) -> Iterator[str]:
    units = {signal.name: signal.unit for signal in signals}
    yield from (f"{table}.{name} is missing" for name in units if name not in channels)
    for name, channel in channels.items():
        if name not in units:
            yield f"{table}.{name} is not in the signature: {suggest(name, units)}"
        elif channel.factor is None and not same_unit(channel.unit, units[name]):
            yield f"{table}.{name} is in '{channel.unit}' and the signature has '{units[name]}': give a factor"
        if channel.factor == 0:
            yield f"{table}.{name}.factor cannot be 0"
        if channel.low >= channel.high:
            yield f"{table}.{name} needs low < high"
