"""The conventional EGR controller that the agent has to beat.

A NOx set point becomes an oxygen target through the inverse NOx model. Feed-forward inverts the mixing and the
valve's flow equation, and a PI controller removes the remaining oxygen error. It acts through the agent's
interface, and unlike the agent it knows the oxygen fractions, the flows and the exhaust pressure.
"""

import math

from xilrl.jit import kernel
from xilrl.plants.blocks import clamp
from xilrl.plants.egr import combustion
from xilrl.plants.egr.engine import egr_valve_area
from xilrl.plants.egr.gas import (
    AIR_OXYGEN,
    AIR_OXYGEN_PERCENT,
    KPA,
    OXYGEN_PER_FUEL,
    conductance,
    oxygen_percent,
)
from xilrl.plants.egr.signature import (
    LAUNCH_SPEED_KMH,
    LAUNCH_VALVE_PERCENT,
    SAMPLE_TIME_S,
    VALVE_SPEED_PERCENT_S,
)
from xilrl.plants.memory import Fields
from xilrl.plants.vehicle.motion import KMH, RPM

_LOWEST_OXYGEN_PERCENT = 14.5  # A safe distance from misfire.


@kernel
def _oxygen_target(p: Fields, s: Fields, fuel_flow: float) -> float:
    load, speed, tuning = s.ecu.load, s.engine.speed, p.reference
    shape = tuning.set_point_load_exponent * (load - 1 / 3) + tuning.set_point_speed_exponent * (
        speed / RPM / 1000 - 1.5
    )
    set_point = tuning.nox_set_point_g_per_kg * math.exp(shape)
    cold = combustion.coldness(p.engine, s.engine.coolant_temperature)
    halvings = math.log2(combustion.fresh_air_nox_index(p.emissions, load, speed, cold) / set_point)
    for_nox = max(AIR_OXYGEN_PERCENT - p.emissions.nox_halving_oxygen_percent * halvings, _LOWEST_OXYGEN_PERCENT)
    for_soot = tuning.lowest_lambda * OXYGEN_PER_FUEL * fuel_flow / s.flow.cylinder
    return float(min(max(for_nox / AIR_OXYGEN_PERCENT * AIR_OXYGEN, for_soot), AIR_OXYGEN))


@kernel
def _feed_forward(p: Fields, s: Fields, target: float, fuel_flow: float) -> float:
    """The valve opening that gives `target` in steady state."""
    exhaust_oxygen = max((s.flow.cylinder * target - OXYGEN_PER_FUEL * fuel_flow) / (s.flow.cylinder + fuel_flow), 0.0)
    egr_flow = s.flow.cylinder * (AIR_OXYGEN - target) / (AIR_OXYGEN - exhaust_oxygen)
    drop = max(s.exhaust.pressure - s.intake.pressure, p.reference.least_drop_kpa * KPA)
    wide_open = egr_valve_area(p.air_path, 1.0)
    return float(
        egr_flow / (conductance(wide_open, s.intake.pressure + drop, s.intake.pressure, s.exhaust.temperature) * drop)
    )


@kernel
def reference_valve_velocity(p: Fields, s: Fields) -> float:
    """In %/s. Call once per sample time."""
    tuning = p.reference
    launching = s.motion.speed < LAUNCH_SPEED_KMH * KMH
    widest = LAUNCH_VALVE_PERCENT / 100 if launching else 1.0
    opening = tuning.overrun_valve_percent / 100
    fuel_flow = s.ecu.wanted_fuel_per_cycle * s.engine.speed / combustion.CYCLE
    if fuel_flow > 0:
        target = _oxygen_target(p, s, fuel_flow)
        error = oxygen_percent(s.intake.oxygen - target) / 100
        opening = tuning.feed_forward_gain * _feed_forward(p, s, target, fuel_flow)
        opening += tuning.oxygen_gain * error + s.ecu.oxygen_integral
        if (opening < widest) if error > 0 else (opening > 0):
            step = tuning.oxygen_integral_gain_per_s * error * SAMPLE_TIME_S
            s.ecu.oxygen_integral = clamp(s.ecu.oxygen_integral + step, -0.1, 0.1)
    velocity = 100 * (clamp(opening, 0.0, widest) - s.command.egr) / SAMPLE_TIME_S
    if launching:  # It keeps to the launch limit by itself, which counts from the measured position.
        velocity = min(velocity, 100 * (widest - s.position.egr) / SAMPLE_TIME_S)
    return clamp(velocity, -VALVE_SPEED_PERCENT_S, VALVE_SPEED_PERCENT_S)
