"""The reference controller: an adaptive equivalent consumption minimisation strategy (A-ECMS)."""

import math

from xilrl.jit import kernel
from xilrl.plants.blocks import clamp
from xilrl.plants.hev.battery import current_for, open_circuit_voltage
from xilrl.plants.hev.engine import HEATING_VALUE
from xilrl.plants.hev.powertrain import candidate_torque, split_at, torque_range, within_battery_limits
from xilrl.plants.hev.signature import HIGHEST_TORQUE_NM, SAMPLE_TIME_S
from xilrl.plants.hev.trip import Demand
from xilrl.plants.memory import Fields

_SEARCH_STEPS = 25
_INTEGRAL_AUTHORITY = 1.0  # Against wind-up on a long descent, where the charge is beyond control.

# Asking for more than the demand changes nothing here. But a clone that fell short of the demand by the
# smallest error would close the clutch and pay for the engine's friction.
_ELECTRIC_MARGIN_NM = 10.0


@kernel
def _charge_error_percent(p: Fields, charge: float) -> float:
    return float(p.battery.target_percent + p.reference.set_point_offset_percent - charge * 100)


@kernel
def adapt(p: Fields, s: Fields) -> None:
    """The integral part of the PI controller, once per step."""
    step = p.reference.integral_gain_per_percent_s * _charge_error_percent(p, s.charge) * SAMPLE_TIME_S
    s.factor_integral = clamp(s.factor_integral + step, -_INTEGRAL_AUTHORITY, _INTEGRAL_AUTHORITY)


@kernel
def equivalence_factor(p: Fields, s: Fields, base: float) -> float:
    """The paper's s(t) p(SOC), in joules of fuel per joule from the battery."""
    error = _charge_error_percent(p, s.charge)
    adapted = base + p.reference.gain_per_percent * error + s.factor_integral
    lack = p.battery.target_percent - s.charge * 100
    beyond = lack - clamp(lack, -p.reference.penalty_free_percent, p.reference.penalty_free_percent)
    penalty = 1 + p.reference.penalty_per_percent * beyond
    return float(max(adapted, 0.0) * max(penalty, 0.0))


@kernel
def reference_motor_torque(p: Fields, s: Fields, demand: Demand) -> float:
    """The torque with the least equivalent fuel, by the paper's equation 4."""
    if demand.force <= 0:
        return 0.0
    lowest, highest = torque_range(p, demand)
    lowest = within_battery_limits(p, demand, s.charge, lowest)
    highest = within_battery_limits(p, demand, s.charge, highest)
    discharging = equivalence_factor(p, s, p.reference.discharge_factor)
    charging = equivalence_factor(p, s, p.reference.charge_factor)
    open_circuit = open_circuit_voltage(p.battery, s.charge)

    best, least = split_at(p, demand, 0.0), math.inf
    for index in range(-_SEARCH_STEPS, _SEARCH_STEPS + 1):
        split = split_at(p, demand, candidate_torque(lowest, highest, index, _SEARCH_STEPS))
        drawn = open_circuit * current_for(p.battery, open_circuit, split.electric_power)
        cost = split.fuel_flow * HEATING_VALUE + (discharging if drawn > 0 else charging) * drawn
        if cost < least:
            best, least = split, cost
    margin = _ELECTRIC_MARGIN_NM if best.engine_torque == 0 else 0.0
    return min(best.motor_torque + margin, HIGHEST_TORQUE_NM)
