"""The gap file: all in which the virtual rig differs from the simulated diesel, and the faults to inject."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from xilrl.disk import read_toml
from xilrl.errors import suggest
from xilrl.plants.egr.parameters import EgrParameters, Reference
from xilrl.plants.egr.signature import SIGNATURE
from xilrl.protocol.record import Settings

LONGEST_DELAY_S = 1.0
SIGNALS = [signal.name for signal in SIGNATURE.measured]

Delay = Annotated[float, Field(ge=0, le=LONGEST_DELAY_S)]
Loss = Annotated[float, Field(ge=0, le=0.9)]


class Valve(Settings):
    dead_time_s: Delay = 0.04
    stiction_percent: NonNegativeFloat = 0.8
    """The plate sticks until it is asked to move this far, and then jumps."""
    backlash_percent: NonNegativeFloat = 1.0
    offset_percent: Annotated[float, Field(ge=-50, le=50)] = 3.0
    """The valve is this much further open than its drive and its sensor believe."""


class Sensor(Settings):
    noise: NonNegativeFloat = 0.0
    """A standard deviation, in the signal's unit as is the resolution."""
    lag_s: NonNegativeFloat = 0.0
    resolution: NonNegativeFloat = 0.0


class Sensors(Settings):
    engine_speed: Sensor = Sensor(noise=4.0, lag_s=0.02, resolution=0.05)
    boost: Sensor = Sensor(noise=0.3, lag_s=0.06, resolution=0.004)
    boost_target: Sensor = Sensor(resolution=0.1)
    pedal: Sensor = Sensor(resolution=0.4)
    coolant_temperature: Sensor = Sensor(noise=0.2, lag_s=3.0, resolution=1.0)
    gear: Sensor = Sensor()
    vehicle_speed: Sensor = Sensor(lag_s=0.1, resolution=0.1)
    valve_position: Sensor = Sensor(noise=0.15, lag_s=0.02, resolution=0.002)


class Bus(Settings):
    delay_s: Delay = 0.02
    """From our command to the valve's drive."""
    swapped_sign: bool = False


class SeriesBoost(Settings):
    """A PID controller on the measured boost, over a feed-forward that knows nothing of the EGR flow."""

    area_cm2_per_kg_s: PositiveFloat = 44.0
    gain_per_kpa: NonNegativeFloat = 0.008
    integral_gain_per_kpa_s: NonNegativeFloat = 0.012
    derivative_gain_s_per_kpa: NonNegativeFloat = 0.001


class Diagnosis(Settings):
    excessive_egr_oxygen_percent: NonNegativeFloat = 12.0
    underboost_kpa: PositiveFloat = 70.0
    debounce_s: PositiveFloat = 4.0


class Ageing(Settings):
    cooler_fouling: Loss = 0.15
    """The share that the EGR cooler has lost of its effectiveness. It has lost half as much of its flow area."""
    turbo_wear: Loss = 0.05
    """The share that the turbine has lost of its efficiency."""


class Hardware(Settings):
    """What the kernel reads."""

    valve: Valve = Valve()
    bus: Bus = Bus()
    series_boost: SeriesBoost = SeriesBoost()
    diagnosis: Diagnosis = Diagnosis()


class Fault(Settings):
    kind: Literal["silent_bus", "frozen_sensor", "nan", "corrupt_weights", "trouble_code"]
    reset: PositiveInt = 1
    """It strikes in the drive after this many resets. Weights are corrupted before that reset."""
    at_s: NonNegativeFloat = 0.0
    duration_s: PositiveFloat = 2.0
    signal: str = "boost"
    code: Annotated[int, Field(gt=0, lt=2**16)] = 0x0606

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.signal not in SIGNALS:
            raise ValueError(f"unknown signal '{self.signal}': {suggest(self.signal, SIGNALS)}")
        return self


SERIES_EGR = Reference(
    nox_set_point_g_per_kg=0.45,
    set_point_load_exponent=1.11,
    set_point_speed_exponent=2.61,
    lowest_lambda=1.3,
    feed_forward_gain=0.55,
    least_drop_kpa=6.53,
    oxygen_gain=2.14,
    oxygen_integral_gain_per_s=0.18,
    overrun_valve_percent=48.16,
)
"""Found by `benchmarks/tune_series_ecu.py` on the default gap, and frozen: every HiL result is compared with it."""


class Gap(Hardware):
    reset_s: Annotated[float, Field(ge=0, le=3600)] = 10.0
    sensors: Sensors = Sensors()
    ageing: Ageing = Ageing()
    series_egr: Reference = SERIES_EGR
    plant: EgrParameters = EgrParameters()
    faults: list[Fault] = Field(default_factory=list)

    @classmethod
    def read(cls, path: str | Path | None) -> Self:
        return cls.of(read_toml(Path(path)), path) if path else cls()

    @classmethod
    def of(cls, changes: dict[str, Any], source: object = "the gap") -> Self:
        """The default gap with `changes`, key by key."""
        return cls.parse(_merged(cls().model_dump(), changes), source)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.plant.reference != Reference():
            raise ValueError("plant.reference is not used on the rig: calibrate [series_egr]")
        return self

    def aged_plant(self) -> EgrParameters:
        air_path, turbo, fouling = self.plant.air_path, self.plant.turbo, self.ageing.cooler_fouling
        return self.plant.replace(
            air_path=air_path.replace(
                egr_cooler_effectiveness=air_path.egr_cooler_effectiveness * (1 - fouling),
                egr_area_cm2=air_path.egr_area_cm2 * (1 - fouling / 2),
            ),
            turbo=turbo.replace(turbine_efficiency=turbo.turbine_efficiency * (1 - self.ageing.turbo_wear)),
            reference=self.series_egr,
        )


def _merged(defaults: Any, changes: Any) -> Any:
    if isinstance(defaults, dict) and isinstance(changes, dict):
        return defaults | {key: _merged(defaults.get(key), value) for key, value in changes.items()}
    return changes
