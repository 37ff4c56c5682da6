"""The rig file: which of a rig's variables stand for a signature's signals, and what the rig tolerates."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, JsonValue, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from xilrl.disk import read_toml
from xilrl.errors import XilrlError, suggest
from xilrl.measurements.units import same_unit
from xilrl.minion.rigs.safety import (
    ActionLimits,
    ActuatorGuard,
    ReferenceGuard,
    RigName,
    Safety,
    SensorGuard,
    actuator_problems,
    unknown_names,
)
from xilrl.minion.rigs.watch import Watch, labelled
from xilrl.plants.catalogue import find_plant
from xilrl.protocol.record import Settings
from xilrl.protocol.signals import Action, Observation, RewardTerm
from xilrl.protocol.signature import Signature

FEWEST_CHECK_STEPS = 30
LONGEST_DELAY_STEPS = 4
LEAST_DISCRETE_PROBE = 1.0
"""Less than this changes a discrete action too rarely for its response to be found."""
_VIRTUAL_SAFETY = Safety(allow_untrained=True, most_trips=100)  # An untrained policy fails most of its episodes.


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


class Sensor(Channel, SensorGuard):
    pass


class Reference(ReferenceGuard):
    variable: str

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, data: Any) -> Any:
        return {"variable": data} if isinstance(data, str) else data


class Actuator(Channel, ActuatorGuard):
    reference: Reference | None = None
    """The variable with the output of the rig's own controller, whoever is in charge. It has the command's unit."""
    readback: str | None = None
    """The variable that shows where the actuator stands, whoever commands it. It has the command's unit."""
    response: str | None = None
    """The observation that shows this action's effect first."""
    response_sign: Literal[-1, 1] = 1
    probe: PositiveFloat
    """The standard deviation with which `rig check --actuate` moves it."""
    most_delay_steps: Annotated[int, Field(ge=0, le=LONGEST_DELAY_STEPS)] = 2

    @property
    def reference_sensor(self) -> Sensor:
        assert self.reference
        variable, guard = self.reference.variable, dict(self.reference_guard)
        return Sensor(variable=variable, unit=self.unit, factor=self.factor, offset=self.offset, **guard)


class Handshake(Settings):
    counter: str
    """Counts the rig's samples, with 16 bits or more."""
    control: str
    enable: str
    alive: str
    virtual: str | None = None
    """A variable that only a virtual rig has. It holds a checksum of the gap."""


class Scenarios(Settings):
    request: str
    ready: str
    start: str | None = None
    done: str | None = None
    """For a task that can end by itself."""
    seed: str | None = None
    steps: str | None = None
    """For a rig that wants to know how many sample times the episode will last."""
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
    parameters: str | None = None
    """In place of the prefix, the path of each member that the minion writes, with `{}` for its name."""
    signals: str | None = None
    """The same for those that it only reads."""
    paths: dict[str, str] = Field(default_factory=dict)
    """For members that follow neither."""
    rebuild: str | None = None
    """A variable that only a virtual rig has. It takes a run's additions, and builds the block for them."""

    @model_validator(mode="after")
    def _patterns_name_the_member(self) -> Self:
        for key, pattern in (("parameters", self.parameters), ("signals", self.signals)):
            if pattern is not None and "{}" not in pattern:
                raise ValueError(f"{key} needs {{}} in the place of a member's name")
        return self

    def path(self, member: str, *, written: bool = False) -> str:
        pattern = self.parameters if written else self.signals
        return self.paths.get(member) or (pattern.replace("{}", member) if pattern else self.prefix + member)


class Check(Settings):
    cycle: str | None = None
    start_s: NonNegativeFloat = 0.0
    steps: Annotated[int, Field(ge=FEWEST_CHECK_STEPS, le=10_000)] = 60


class RigSettings(Settings):
    name: RigName
    plant: str | None = None
    signature: Signature | None = None
    policy_on: Literal["target", "pc"]
    speed: PositiveFloat = 1.0
    """Seconds on the rig's clock in one of ours."""
    paced: bool = True
    """An unpaced virtual rig has that speed only while it waits."""
    has_reference: bool = True
    """Whether the rig has a controller of its own, for the agent to be compared with."""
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
    """The plant's, unless the file is `serving` a run."""
    digest: str
    """Changes with any setting, and with any file that `[connection]` names."""

    @classmethod
    def read(cls, source: str | Path) -> Self:
        path = Path(source).absolute()
        tree = read_toml(path)
        if "signature" in tree:
            tree["signature"] = Signature.parse(tree["signature"], source, within="signature")
        settings = RigSettings.parse(tree, source)
        signature = _signature(settings, path).of_plant
        if problems := list(_problems(settings, signature)):
            raise XilrlError("\n  ".join([f"{source} has problems:", *problems]))
        digest = hashlib.sha256((settings.model_dump_json() + signature.model_dump_json()).encode())
        # A virtual rig writes its A2L anew with each build of its block.
        for named in _named_files([] if settings.handshake.virtual else [*settings.connection.values()], path.parent):
            digest.update(named.read_bytes())
        return cls(path, settings, signature, digest.hexdigest())

    def serving(self, run: Signature) -> Self:
        """For a run of the same plant. Its samples then have that run's inputs, and its actions their reach."""
        for action in (action for action in run.actions if action.base):
            if not self.settings.has_reference:
                raise XilrlError(f"the policy corrects the rig's own controller, and {self.path} says that it has none")
            if not self.settings.actions[action.name].reference:
                raise XilrlError(
                    f"the policy corrects the rig's own controller, so {self.path} needs actions.{action.name}"
                    ".reference: name the variable with that controller's output, which must go on while xilrl "
                    "is in charge"
                )
        signature = self.signature.with_additions_of(run)
        actions = [ours.replace(span=theirs.span) for ours, theirs in zip(signature.actions, run.actions, strict=True)]
        return self._replace(signature=signature.replace(actions=actions))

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
    def name(self) -> str:
        return self.settings.name

    @property
    def source(self) -> str:
        return str(self.path)

    @property
    def safety(self) -> Safety:
        """A virtual rig's file does not spell out what it allows, so that no copy for hardware allows it too."""
        stated = self.settings.safety.model_dump(exclude_unset=True)
        return (_VIRTUAL_SAFETY if self.settings.handshake.virtual else Safety()).replace(**stated)

    @property
    def harmless(self) -> list[int]:
        return self.settings.trouble_codes.harmless if self.settings.trouble_codes else []

    @property
    def needs_check(self) -> bool:
        return True

    @property
    def limits(self) -> ActionLimits:
        return ActionLimits.of(self.signature, self.settings.actions)

    def watch(self, armed: Mapping[str, int]) -> Watch:
        return Watch.of(self.signature, self.sensors, armed)

    @property
    def period_s(self) -> float:
        """The sample time on our clock."""
        return self.signature.sample_time_s / self.settings.speed

    @property
    def sensors(self) -> dict[str, Sensor]:
        """The columns of a sample: the controller's measured inputs, then the plant's reward terms."""
        references = {name: a.reference_sensor for name, a in self.settings.actions.items() if a.reference}
        return labelled(self.signature, self.settings.observations | references, self.settings.rewards)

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
    yield from actuator_problems(signature, settings.actions)
    measured = [signal.name for signal in signature.measured]
    for action in signature.actions:
        if not (actuator := settings.actions.get(action.name)):
            continue
        key = f"actions.{action.name}"
        if action.rate_limit and not actuator.readback:
            yield f"{key}.readback is missing: name the variable that shows where it stands, or hand-overs would jump"
        if action.discrete and actuator.probe < LEAST_DISCRETE_PROBE:
            yield f"{key}.probe must be at least 1, because the action is discrete and the check has to change it"
        if actuator.response is None and not settings.handshake.virtual:
            yield f"{key}.response is missing: name the observation that shows this action first"
        elif actuator.response and actuator.response not in measured:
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
    yield from unknown_names(table, channels, list(units))
    for name, channel in channels.items():
        if name in units and channel.factor is None and not same_unit(channel.unit, units[name]):
            yield f"{table}.{name} is in '{channel.unit}' and the signature has '{units[name]}': give a factor"
        if channel.factor == 0:
            yield f"{table}.{name}.factor cannot be 0"
        if channel.low >= channel.high:
            yield f"{table}.{name} needs low < high"
