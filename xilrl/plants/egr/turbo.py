"""The turbocharger: a radial compressor and a variable turbine on one shaft."""

import math

from xilrl.jit import kernel
from xilrl.plants.egr.gas import AIR_HEAT_CAPACITY, CM2, EXHAUST_HEAT_CAPACITY, MM
from xilrl.plants.memory import Fields

_BEST_BLADE_SPEED_RATIO = 0.62


@kernel
def compressor_tip_speed(turbo: Fields, shaft_speed: float) -> float:
    return float(shaft_speed * turbo.compressor_diameter_mm * MM / 2)


@kernel
def compressor_head(turbo: Fields, shaft_speed: float, inlet_temperature: float) -> float:
    """The pressure ratio at zero flow. A speed line falls from there as behind a nozzle."""
    work: float = turbo.head_coefficient * compressor_tip_speed(turbo, shaft_speed) ** 2
    temperature_ratio = 1 + work / (AIR_HEAT_CAPACITY * inlet_temperature)
    return temperature_ratio**3 * math.sqrt(temperature_ratio)


@kernel
def compressor_work(turbo: Fields, shaft_speed: float) -> float:
    """Euler's equation, per mass of air."""
    return float(turbo.work_coefficient * compressor_tip_speed(turbo, shaft_speed) ** 2)


@kernel
def turbine_area(turbo: Fields, vanes: float) -> float:
    return float(turbo.turbine_closed_cm2 + (turbo.turbine_open_cm2 - turbo.turbine_closed_cm2) * vanes) * CM2


@kernel
def turbine_torque(turbo: Fields, shaft_speed: float, flow: float, temperature: float, expansion: float) -> float:
    """Efficiency is a parabola in the blade speed ratio, so torque falls linearly with shaft speed."""
    isentropic_work = EXHAUST_HEAT_CAPACITY * temperature * max(1 - math.sqrt(math.sqrt(1 / expansion)), 0.0)
    lever = turbo.turbine_diameter_mm * MM / 2 / _BEST_BLADE_SPEED_RATIO
    jet_speed = math.sqrt(2 * isentropic_work)
    return float(turbo.turbine_efficiency * flow * lever * (jet_speed - shaft_speed * lever / 2))


@kernel
def shaft_acceleration(turbo: Fields, shaft_speed: float, driving_torque: float, air_flow: float) -> float:
    radius = turbo.compressor_diameter_mm * MM / 2
    compressor_torque = air_flow * turbo.work_coefficient * radius**2 * shaft_speed
    return float((driving_torque - compressor_torque) / turbo.inertia_kg_m2)
