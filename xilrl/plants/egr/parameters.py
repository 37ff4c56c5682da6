"""Everything that `[plant.parameters]` can set on the diesel. docs/egr-plant.md has the equations."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from xilrl.plants.vehicle.parameters import Car, Driver
from xilrl.protocol.record import Settings

Share = Annotated[float, Field(gt=0, le=1)]


class Ambient(Settings):
    pressure_kpa: Annotated[float, Field(ge=60, le=110)] = 101.3
    temperature_c: Annotated[float, Field(ge=-30, le=55)] = 23.0


class Engine(Settings):
    displacement_l: PositiveFloat = 2.0
    inertia_kg_m2: PositiveFloat = 0.21
    idle_rpm: PositiveFloat = 800.0
    stall_rpm: PositiveFloat = 450.0
    peak_torque_nm: PositiveFloat = 320.0
    rated_power_kw: PositiveFloat = 110.0
    volumetric_efficiency: Share = 0.87
    indicated_efficiency: Share = 0.445
    friction_kpa: NonNegativeFloat = 80.0
    """Mean effective pressure of friction, warm and extrapolated to standstill."""
    friction_kpa_per_krpm: NonNegativeFloat = 22.0
    accessory_power_w: NonNegativeFloat = 1000.0
    misfire_oxygen_percent: PositiveFloat = 11.0
    """Half of the fuel stays unburnt at this intake oxygen, by volume."""
    thermal_mass_kj_per_k: PositiveFloat = 48.0
    thermostat_c: float = 90.0
    start_warm: bool = False
    """Otherwise a cycle starts with the coolant at ambient temperature."""


class Emissions(Settings):
    nox_g_per_kg: NonNegativeFloat = 21.0
    """Per mass of fuel, in fresh air, warm, without load, at 2000 rpm."""
    nox_halving_oxygen_percent: PositiveFloat = 1.7
    """NOx halves with each such drop in intake oxygen."""
    soot_lean_g_per_kg: NonNegativeFloat = 0.06
    soot_smoke_g_per_kg: NonNegativeFloat = 1.6
    """What is added at an air ratio of 1.2."""
    soot_lambda_scale: PositiveFloat = 0.22
    """That addition falls by a factor of e with each such rise in the air ratio."""
    soot_doubling_oxygen_percent: PositiveFloat = 3.5


class AirPath(Settings):
    intake_volume_l: PositiveFloat = 6.0
    exhaust_volume_l: PositiveFloat = 2.0
    intercooler_effectiveness: Share = 0.8
    throttle_area_cm2: PositiveFloat = 14.0
    throttle_lag_s: PositiveFloat = 0.08
    egr_area_cm2: PositiveFloat = 1.7
    egr_lag_s: PositiveFloat = 0.1
    egr_cooler_effectiveness: Share = 0.85
    backpressure_kpa_per_kg_s: NonNegativeFloat = 180.0
    """Of the aftertreatment, whose filter flow is laminar."""


class Turbo(Settings):
    inertia_kg_m2: PositiveFloat = 1.5e-5
    compressor_diameter_mm: PositiveFloat = 46.0
    compressor_area_cm2: PositiveFloat = 3.6
    head_coefficient: Share = 0.52
    """Isentropic work at zero flow over the squared tip speed."""
    work_coefficient: Share = 0.68
    """Euler work over the squared tip speed."""
    turbine_diameter_mm: PositiveFloat = 42.0
    turbine_closed_cm2: PositiveFloat = 1.05
    turbine_open_cm2: PositiveFloat = 6.5
    turbine_efficiency: Share = 0.58
    """At the best blade speed ratio, bearing losses included."""
    vane_lag_s: PositiveFloat = 0.1


class Ecu(Settings):
    smoke_limit_lambda: Annotated[float, Field(ge=1)] = 1.2
    full_load_boost_kpa: PositiveFloat = 255.0
    boost_gain_per_kpa: NonNegativeFloat = 0.012
    boost_integral_gain_per_kpa_s: NonNegativeFloat = 0.008
    throttle_drop_kpa: PositiveFloat = 3.0
    """The throttle makes this pressure drop without load, to drive the EGR flow."""


class Reference(Settings):
    """The conventional EGR controller. `benchmarks/tune_reference.py` finds these values."""

    nox_set_point_g_per_kg: PositiveFloat = 1.91
    """Per mass of fuel, at a third of full load and 1500 rpm."""
    set_point_load_exponent: float = 2.26
    """The set point grows by e to this power from no load to full load."""
    set_point_speed_exponent: float = 1.0
    """And by e to this power with every 1000 rpm."""
    lowest_lambda: PositiveFloat = 1.43
    """EGR is cut back where the air ratio would fall below this."""
    feed_forward_gain: NonNegativeFloat = 0.52
    least_drop_kpa: PositiveFloat = 7.75
    """Feed-forward assumes at least this drop across the valve: opening the valve lowers the real one."""
    oxygen_gain: NonNegativeFloat = 1.33
    """Percent of valve opening per percent of oxygen error."""
    oxygen_integral_gain_per_s: NonNegativeFloat = 0.17
    overrun_valve_percent: Annotated[float, Field(ge=0, le=100)] = 37.12
    """Where the valve waits while no fuel is injected."""


class EgrParameters(Settings):
    ambient: Ambient = Ambient()
    car: Car = Car()
    driver: Driver = Driver()
    engine: Engine = Engine()
    emissions: Emissions = Emissions()
    air_path: AirPath = AirPath()
    turbo: Turbo = Turbo()
    ecu: Ecu = Ecu()
    reference: Reference = Reference()
    substeps: Annotated[int, Field(ge=1, le=100)] = 1
    """Integration steps in each 20 ms tick of the ECU and the driver."""
