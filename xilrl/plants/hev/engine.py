"""The petrol engine: its full-load curve and its fuel map."""

import math

from xilrl.jit import kernel
from xilrl.plants.memory import Fields
from xilrl.plants.vehicle.motion import RPM

HEATING_VALUE = 43.0e6  # J/kg
FUEL_KG_PER_L = 0.745

_CYCLE = 4 * math.pi  # Crank angle of one four-stroke cycle.
_HEAT_LOSS_SPEED = 100 * RPM  # A slow cycle has more time to lose heat: 10 % of the work at 1000 rpm.


@kernel
def full_load_torque(engine: Fields, speed: float) -> float:
    """Rises from idle to the peak, and falls with the rated power. Nothing outside the speed range."""
    if not engine.idle_rpm * RPM <= speed <= engine.highest_rpm * RPM:
        return 0.0
    boost = min((speed / RPM - engine.idle_rpm) / (engine.peak_torque_rpm - engine.idle_rpm), 1.0)
    share = engine.idle_torque_share + (1 - engine.idle_torque_share) * boost
    return float(min(engine.peak_torque_nm * share, engine.rated_power_kw * 1000 / speed))


@kernel
def fuel_flow(engine: Fields, speed: float, torque: float) -> float:
    """A Willans line that bends upwards at high load, in kg/s."""
    nm_per_kpa = engine.displacement_l / _CYCLE
    friction = (engine.friction_kpa + engine.friction_kpa_per_krpm2 * (speed / (1000 * RPM)) ** 2) * nm_per_kpa
    knock = engine.knock_loss_per_kpa * torque**2 / nm_per_kpa
    efficiency = engine.indicated_efficiency * (1 - _HEAT_LOSS_SPEED / speed)
    return float(((torque + friction + knock) * speed + engine.accessories_w) / (efficiency * HEATING_VALUE))
