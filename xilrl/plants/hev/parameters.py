"""Everything that `[plant.parameters]` can set on the hybrid. docs/hev-plant.md has the equations."""

import math
from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from xilrl.plants.vehicle.parameters import GEARS, Car, Driver
from xilrl.protocol.record import Settings

VOLTAGE_POINTS = 11

Share = Annotated[float, Field(gt=0, le=1)]
Percent = Annotated[float, Field(ge=0, le=100)]


class Vehicle(Settings):
    mass_kg: PositiveFloat = 1623.0
    rotating_mass_kg: NonNegativeFloat = 45.0
    frontal_area_m2: NonNegativeFloat = 2.46
    drag_coefficient: NonNegativeFloat = 0.25
    rolling_coefficient: NonNegativeFloat = 0.01
    tyre_radius_m: PositiveFloat = 0.327
    air_density_kg_m3: NonNegativeFloat = 1.2
    gear_ratios: list[PositiveFloat] = Field([4.212, 2.637, 1.8, 1.386, 1.0, 0.772], min_length=GEARS, max_length=GEARS)
    front_axle_ratio: PositiveFloat = 3.32
    front_efficiency: Share = 0.93
    """From the crankshaft to the front wheels."""
    rear_axle_ratio: PositiveFloat = 4.0
    rear_efficiency: Share = 0.97
    """Between the motor and the rear wheels."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(lower <= higher for lower, higher in pairwise(self.gear_ratios)):
            raise ValueError("gear_ratios must fall from first gear to sixth")
        return self

    def as_car(self) -> Car:
        """The same vehicle in the terms of the motion model that all cars share."""
        axle_rpm_per_kmh = self.front_axle_ratio / self.tyre_radius_m / 3.6 * 30 / math.pi
        drag_area = self.drag_coefficient * self.frontal_area_m2
        return Car(
            mass_kg=self.mass_kg,
            rotating_mass_kg=self.rotating_mass_kg,
            road_load_n=self.rolling_coefficient * self.mass_kg * 9.81,
            road_load_n_per_kmh=0.0,
            road_load_n_per_kmh2=self.air_density_kg_m3 / 2 * drag_area / 3.6**2,
            rpm_per_kmh=[ratio * axle_rpm_per_kmh for ratio in self.gear_ratios],
            driveline_efficiency=self.front_efficiency,
        )


class HevDriver(Driver):
    """Sets the pedal once a second, and shifts later than in a diesel."""

    speed_gain_per_s: Annotated[float, Field(ge=0, le=1)] = 0.9
    """More than 1 would overshoot within one step."""
    reaction_s: PositiveFloat = 0.5
    shift_rpm: PositiveFloat = 1300.0
    shift_rpm_per_kw: NonNegativeFloat = 30.0
    highest_rpm: PositiveFloat = 4800.0


class Engine(Settings):
    displacement_l: PositiveFloat = 1.5
    rated_power_kw: PositiveFloat = 92.9
    peak_torque_nm: PositiveFloat = 182.0
    idle_torque_share: Share = 0.55
    """The full-load torque at idle speed, over the peak."""
    idle_rpm: Annotated[float, Field(ge=400)] = 750.0
    peak_torque_rpm: PositiveFloat = 1964.3
    highest_rpm: PositiveFloat = 5068.6
    indicated_efficiency: Share = 0.45
    """The slope of the Willans line, before heat losses."""
    friction_kpa: NonNegativeFloat = 160.0
    """Mean effective pressure of friction and pumping without load, extrapolated to standstill."""
    friction_kpa_per_krpm2: NonNegativeFloat = 5.0
    knock_loss_per_kpa: NonNegativeFloat = 1.2e-4
    """The share of the work that late ignition and enrichment cost, per brake mean effective pressure."""
    accessories_w: NonNegativeFloat = 600.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.idle_rpm < self.peak_torque_rpm < self.highest_rpm:
            raise ValueError("the engine needs idle_rpm < peak_torque_rpm < highest_rpm")
        return self


class Motor(Settings):
    """The machine with its inverter."""

    rated_power_kw: PositiveFloat = 30.0
    peak_torque_nm: PositiveFloat = 200.0
    copper_loss_w_per_nm2: NonNegativeFloat = 0.13
    inverter_loss_share: Annotated[float, Field(ge=0, lt=1)] = 0.05
    iron_loss_nm: NonNegativeFloat = 1.2
    """The loss per speed of the fully excited machine."""


class Battery(Settings):
    capacity_ah: PositiveFloat = 5.3
    cells: Annotated[int, Field(ge=1)] = 72
    """In series."""
    cell_open_circuit_v: list[PositiveFloat] = Field(
        [2.8, 3.45, 3.56, 3.62, 3.67, 3.73, 3.81, 3.9, 3.98, 4.08, 4.2],
        min_length=VOLTAGE_POINTS,
        max_length=VOLTAGE_POINTS,
    )
    """At 0, 10, ..., 100 % of charge."""
    cell_resistance_ohm: PositiveFloat = 0.0025
    cell_lowest_v: PositiveFloat = 2.8
    cell_highest_v: PositiveFloat = 4.2
    discharge_limit_a: NonNegativeFloat = 140.0
    charge_limit_a: NonNegativeFloat = 100.0
    lowest_percent: Percent = 40.0
    target_percent: Percent = 60.0
    """Where a validation starts, and what the charge is measured against."""
    highest_percent: Percent = 80.0
    training_spread_percent: NonNegativeFloat = 8.0
    """A training episode starts up to this far from the target."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.lowest_percent < self.target_percent < self.highest_percent:
            raise ValueError("the battery needs lowest_percent < target_percent < highest_percent")
        if not all(self.cell_lowest_v <= volts <= self.cell_highest_v for volts in self.cell_open_circuit_v):
            raise ValueError("cell_open_circuit_v must lie between cell_lowest_v and cell_highest_v")
        return self


class Regeneration(Settings):
    braking_share: Annotated[float, Field(ge=0, le=1)] = 0.7
    """The rear axle may brake no more than this, or the car would be unstable."""
    full_speed_kmh: PositiveFloat = 10.0
    """Below this the share fades, to nothing at half the speed."""


class ChargePrice(Settings):
    """The equivalence factor of stored energy, in joules of fuel per joule: for the corrected fuel and the reward."""

    deficit: PositiveFloat = 3.15
    """Just below the target: more than one more joule from the battery saves on any built-in cycle."""
    surplus: PositiveFloat = 2.7
    """Just above the target: less than it costs to put one more joule by on any of them."""
    slope_per_percent: NonNegativeFloat = 0.015
    """The price falls by this with each point of charge."""
    kinetic_share: Annotated[float, Field(ge=0, le=1)] = 0.2
    """The reward counts this much of the car's kinetic energy as charge that braking will bring."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.surplus > self.deficit:
            raise ValueError("the price of a surplus cannot exceed that of a deficit")
        return self


class Reference(Settings):
    """The A-ECMS. `benchmarks/tune_ecms.py` finds these values."""

    discharge_factor: PositiveFloat = 2.92
    charge_factor: PositiveFloat = 2.24
    set_point_offset_percent: float = -0.0521
    """Where the PI controller holds the charge, from the target."""
    gain_per_percent: NonNegativeFloat = 0.0226
    integral_gain_per_percent_s: NonNegativeFloat = 9.13e-5
    penalty_free_percent: NonNegativeFloat = 8.76
    penalty_per_percent: NonNegativeFloat = 0.605
    """The share by which the factors change with each point of charge further than that from the target."""


class HevParameters(Settings):
    vehicle: Vehicle = Vehicle()
    driver: HevDriver = HevDriver()
    engine: Engine = Engine()
    motor: Motor = Motor()
    battery: Battery = Battery()
    regeneration: Regeneration = Regeneration()
    charge_price: ChargePrice = ChargePrice()
    reference: Reference = Reference()
