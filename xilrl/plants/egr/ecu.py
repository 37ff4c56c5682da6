"""The virtual ECU's fuel and boost control, which run every tick whoever controls the EGR valve."""

import math

from xilrl.jit import kernel
from xilrl.plants.blocks import clamp, lag
from xilrl.plants.egr import combustion
from xilrl.plants.egr.combustion import CYCLE
from xilrl.plants.egr.engine import turbine_outlet_pressure
from xilrl.plants.egr.gas import CM2, GAS_CONSTANT, HEATING_VALUE, KELVIN, KPA, OXYGEN_PER_FUEL, conductance
from xilrl.plants.egr.state import TICK_S
from xilrl.plants.memory import Fields
from xilrl.plants.vehicle.motion import RPM

_IDLE_GAIN = 2.5  # Nm per rad/s
_BOOST_TARGET_LAG_S = 0.4
_BOOST_FREE_LOAD = 0.14  # Up to this load the engine needs no boost.
_LARGEST_DROP = 70 * KPA  # From exhaust to intake: closing the vanes further would only cost pumping work.


@kernel
def loss_torque(p: Fields, s: Fields) -> float:
    pumping = combustion.mean_torque(p.engine, s.exhaust.pressure - s.intake.pressure)
    return pumping + combustion.friction_torque(p.engine, s.engine.speed, s.engine.coolant_temperature)


@kernel
def control_fuel(p: Fields, s: Fields) -> None:
    """The pedal spans from overrun to full load. The idle governor may add fuel, the smoke limiter cuts it."""
    losses = loss_torque(p, s)
    requested = s.command.pedal * (combustion.full_load_torque(p.engine, s.engine.speed) + losses)
    idling = losses + _IDLE_GAIN * (p.engine.idle_rpm * RPM - s.engine.speed)
    torque = max(requested, idling, 0.0)
    s.ecu.load = torque / p.engine.peak_torque_nm
    s.ecu.wanted_fuel_per_cycle = torque * CYCLE / (HEATING_VALUE * p.engine.indicated_efficiency)
    oxygen_per_cycle = s.flow.cylinder * s.intake.oxygen * CYCLE / s.engine.speed
    smoke_limit = oxygen_per_cycle / (OXYGEN_PER_FUEL * p.ecu.smoke_limit_lambda)
    s.command.fuel_per_cycle = min(s.ecu.wanted_fuel_per_cycle, smoke_limit)


@kernel
def boost_map(p: Fields, load: float, speed: float) -> float:
    unboosted = (p.ambient.pressure_kpa - p.ecu.throttle_drop_kpa) * KPA
    by_load = clamp((load - _BOOST_FREE_LOAD) / (1.1 - _BOOST_FREE_LOAD), 0.0, 1.0)
    by_speed = clamp((speed / RPM - 850) / 950, 0.0, 1.0)
    return float(unboosted + (p.ecu.full_load_boost_kpa * KPA - unboosted) * by_load * by_speed)


@kernel
def follow_boost_map(p: Fields, s: Fields) -> None:
    s.ecu.boost_target = lag(s.ecu.boost_target, boost_map(p, s.ecu.load, s.engine.speed), _BOOST_TARGET_LAG_S, TICK_S)


@kernel
def _turbine_area_for(p: Fields, s: Fields, flow: float, pressure: float) -> float:
    outlet = turbine_outlet_pressure(p, s)
    pressure = max(pressure, outlet + 2 * KPA)
    return flow / (conductance(1.0, pressure, outlet, s.exhaust.temperature) * (pressure - outlet))


@kernel
def control_boost(p: Fields, s: Fields) -> None:
    """Vanes: feed-forward from the turbine's flow equation, trimmed by a PI controller."""
    follow_boost_map(p, s)
    error_kpa = (s.ecu.boost_target - s.intake.pressure) / KPA
    flow = max(s.flow.cylinder + s.flow.fuel - s.flow.egr, 1e-3)
    nominal = _turbine_area_for(p, s, flow, 1.15 * s.ecu.boost_target + 4 * KPA)
    area = nominal * math.exp(-p.ecu.boost_gain_per_kpa * error_kpa - s.ecu.boost_integral)
    smallest = max(_turbine_area_for(p, s, flow, s.intake.pressure + _LARGEST_DROP), p.turbo.turbine_closed_cm2 * CM2)
    if (area > smallest) if error_kpa > 0 else (area < p.turbo.turbine_open_cm2 * CM2):
        step = p.ecu.boost_integral_gain_per_kpa_s * error_kpa * TICK_S
        s.ecu.boost_integral = clamp(s.ecu.boost_integral + step, -0.25, 0.5)
    travel = p.turbo.turbine_open_cm2 - p.turbo.turbine_closed_cm2
    s.command.vanes = clamp((max(area, smallest) / CM2 - p.turbo.turbine_closed_cm2) / travel, 0.0, 1.0)


@kernel
def control_throttle(p: Fields, s: Fields) -> None:
    """Feed-forward: the set drop with 55 % fresh air and no load, and wide open from a quarter of full load."""
    density = p.ambient.pressure_kpa * KPA / (GAS_CONSTANT * (p.ambient.temperature_c + KELVIN))
    area = 0.55 * s.flow.cylinder / math.sqrt(2 * density * p.ecu.throttle_drop_kpa * KPA)
    throttled = clamp(area / (p.air_path.throttle_area_cm2 * CM2), 0.03, 1.0)
    s.command.throttle = throttled + (1 - throttled) * clamp((s.ecu.load - 0.1) / 0.15, 0.0, 1.0) ** 2
