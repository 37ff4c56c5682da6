"""The car and its driver. The defaults are a D-segment diesel with a six-speed gearbox."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from xilrl.protocol.record import Settings

GEARS = 6


class Car(Settings):
    mass_kg: PositiveFloat = 1700.0
    rotating_mass_kg: NonNegativeFloat = 45.0
    """Wheels and shafts, without the engine."""
    road_load_n: NonNegativeFloat = 200.0
    road_load_n_per_kmh: NonNegativeFloat = 0.35
    road_load_n_per_kmh2: NonNegativeFloat = 0.032
    rpm_per_kmh: list[PositiveFloat] = Field([107.52, 56.64, 37.08, 26.87, 20.96, 17.95], min_length=6, max_length=6)
    driveline_efficiency: Annotated[float, Field(gt=0, le=1)] = 0.94


class Driver(Settings):
    speed_gain_per_s: NonNegativeFloat = 0.9
    """The acceleration asked for, per unit of speed error."""
    reaction_s: PositiveFloat = 0.25
    preview_s: PositiveFloat = 1.0
    """How far ahead the driver reads the speed trace."""
    shift_rpm: PositiveFloat = 1150.0
    """The lowest engine speed that the driver accepts without load."""
    shift_rpm_per_kw: NonNegativeFloat = 22.0
    shift_hysteresis_rpm: NonNegativeFloat = 110.0
    highest_rpm: PositiveFloat = 4200.0
    hold_gear_s: NonNegativeFloat = 2.0
