"""What only the diesel has in a gap file: its valve, its series ECU, its age, and sensors that this ECU reads too."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from xilrl.plants.egr.parameters import EgrParameters, Reference
from xilrl.plants.egr.signature import SIGNATURE
from xilrl.plants.gap import SensorGap, Tables, merged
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


class Sensors(Settings):
    engine_speed: SensorGap = SensorGap(noise=4.0, lag_s=0.02, resolution=0.05)
    boost: SensorGap = SensorGap(noise=0.3, lag_s=0.06, resolution=0.004)
    boost_target: SensorGap = SensorGap(resolution=0.1)
    pedal: SensorGap = SensorGap(resolution=0.4)
    coolant_temperature: SensorGap = SensorGap(noise=0.2, lag_s=3.0, resolution=1.0)
    gear: SensorGap = SensorGap()
    vehicle_speed: SensorGap = SensorGap(lag_s=0.1, resolution=0.1)
    valve_position: SensorGap = SensorGap(noise=0.15, lag_s=0.02, resolution=0.002)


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


class DieselGap(Hardware):
    sensors: Sensors = Sensors()
    ageing: Ageing = Ageing()
    series_egr: Reference = SERIES_EGR
    plant: EgrParameters = EgrParameters()

    @classmethod
    def of(cls, changes: Tables) -> Self:
        """The default gap with `changes`, key by key."""
        return cls.parse(merged(cls().model_dump(), changes), "the gap")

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


def split_gap(tables: Tables, parameters: EgrParameters) -> tuple[DieselGap, Tables]:
    """And the tables that are the same for every plant. A sensor's delay lies behind the ECU, so it is among those."""
    common = {
        key: value for key, value in tables.items() if key in ("actions", "rewards", "reset_s", "faults", "xcp", "can")
    }
    own = DieselGap.of({key: tables[key] for key in tables.keys() - common} | {"plant": parameters.model_dump()})
    common["sensors"] = {name: {"delay_s": sensor.delay_s} for name, sensor in own.sensors if sensor.delay_s}
    if isinstance(faults := common.get("faults"), list):
        common["faults"] = [merged({"signal": "boost"}, fault) for fault in faults]
    return own, common
