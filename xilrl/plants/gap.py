"""The gap file: how a rig differs from its model. docs/virtual-rig.md lists the keys."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from xilrl.errors import suggest
from xilrl.protocol.record import Settings
from xilrl.protocol.signature import Signature

LONGEST_DELAY_STEPS = 10_000

Tables = Mapping[str, Any]
"""A gap file as it was typed. A plant may have tables of its own."""


class ActionGap(Settings):
    """A command passes these in their order, and last the ends of its range. Sizes are in the action's unit."""

    dead_time_s: NonNegativeFloat = 0.0
    lag_s: NonNegativeFloat = 0.0
    gain: float = 1.0
    pivot: float = 0.0
    """The value that the gain leaves as it is."""
    offset: float = 0.0
    backlash: NonNegativeFloat = 0.0
    stiction: NonNegativeFloat = 0.0

    @model_validator(mode="before")
    @classmethod
    def _name_the_delay(cls, data: Any) -> Any:
        """The nearest key in spelling is `lag_s`, which is other physics."""
        if isinstance(data, dict) and "delay_s" in data:
            raise ValueError("an action's delay is called dead_time_s")
        return data


class SensorGap(Settings):
    """A true value passes these in their order. Sizes are in the signal's unit."""

    delay_s: NonNegativeFloat = 0.0
    lag_s: NonNegativeFloat = 0.0
    noise: NonNegativeFloat = 0.0
    """A standard deviation."""
    resolution: NonNegativeFloat = 0.0


class CanGap(Settings):
    """What the virtual rig's CAN bus has of a vehicle's."""

    e2e: Literal[1, 5] | None = None
    """The AUTOSAR profile that protects every message."""
    multiplexed: bool = False
    j1939: bool = False
    fd: bool = False
    slow: list[str] = Field(default_factory=list, max_length=100)
    """Observations that are sent only at every third sample."""


class Fault(Settings):
    kind: Literal[
        "silent_bus", "frozen_sensor", "nan", "corrupt_weights", "trouble_code", "bus_off", "bad_crc", "stuck_counter"
    ]
    reset: PositiveInt = 1
    """It strikes in the drive after this many resets. Weights are corrupted before that reset."""
    at_s: NonNegativeFloat = 0.0
    duration_s: PositiveFloat = 2.0
    signal: str | None = None
    """Unset: the first."""
    code: Annotated[int, Field(gt=0, lt=2**16)] = 0x0606


class XcpGap(Settings):
    """How the virtual rig's XCP server behaves."""

    protocol: Literal["tcp", "udp", "can", "can_fd"] = "tcp"
    daq: Literal["none", "dynamic", "static"] = "none"
    seed_and_key: bool = False
    pages: bool = False
    extension: Annotated[int, Field(ge=0, lt=256)] = 0
    packet_bytes: Annotated[int, Field(ge=8, lt=256)] = 255
    """No more than a frame holds on CAN."""
    loss: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    one_client: bool = False
    """Always so on UDP and CAN."""

    @model_validator(mode="after")
    def _lose_only_datagrams(self) -> Self:
        if self.loss and self.protocol != "udp":
            raise ValueError('loss needs protocol = "udp"')
        return self


class Gap(Settings):
    plant: dict[str, JsonValue] = Field(default_factory=dict)
    actions: dict[str, ActionGap] = Field(default_factory=dict)
    sensors: dict[str, SensorGap] = Field(default_factory=dict)
    rewards: dict[str, SensorGap] = Field(default_factory=dict)
    can: CanGap = CanGap()
    reset_s: Annotated[float, Field(ge=0, le=86_400)] | None = None
    """Like the faults, this is only for the virtual rig. Unset: 50 sample times."""
    faults: list[Fault] = Field(default_factory=list)
    xcp: XcpGap = XcpGap()

    def problems(self, signature: Signature) -> Iterator[str]:
        measured, longest_s = [s.name for s in signature.measured], LONGEST_DELAY_STEPS * signature.sample_time_s
        actions, terms = [action.name for action in signature.actions], [term.name for term in signature.plant_rewards]
        for table, names in {"actions": actions, "sensors": measured, "rewards": terms}.items():
            for name, entry in getattr(self, table).items():
                if table == "sensors" and name not in names and name in [s.name for s in signature.observations]:
                    yield f"sensors.{name} is derived, and has no sensor: name the measured signals that it comes from"
                elif name not in names:
                    yield f"{table}.{name} is not one of the plant's: {suggest(name, names)}"
                if (entry.dead_time_s if isinstance(entry, ActionGap) else entry.delay_s) > longest_s:
                    yield f"{table}.{name} may be delayed by at most {longest_s:g} s"
        for action in (action for action in signature.actions if action.discrete and action.name in self.actions):
            for key in sorted(self.actions[action.name].model_dump(exclude_defaults=True).keys() - {"dead_time_s"}):
                yield f"actions.{action.name} is discrete, so it can have a dead_time_s and no {key}"
        for signal in (fault.signal for fault in self.faults if fault.signal and fault.signal not in measured):
            yield f"a fault names the unknown signal '{signal}': {suggest(signal, measured)}"
        for signal in (name for name in self.can.slow if name not in measured):
            yield f"can.slow names the unknown signal '{signal}': {suggest(signal, measured)}"
        if self.can.j1939 and self.can.fd:
            yield "can.j1939 has classic frames: leave out can.fd"
        if not self.can.e2e and any(fault.kind in ("bad_crc", "stuck_counter") for fault in self.faults):
            yield "the faults bad_crc and stuck_counter need can.e2e"


def merged(defaults: Any, changes: Any) -> Any:
    """Key by key, in tables of any depth."""
    if isinstance(defaults, Mapping) and isinstance(changes, Mapping):
        return {**defaults, **{key: merged(defaults.get(key), value) for key, value in changes.items()}}
    return changes
