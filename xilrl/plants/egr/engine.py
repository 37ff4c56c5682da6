"""One integration step of the engine: gas exchange, combustion, turbocharger and coolant."""

import math

from xilrl.jit import kernel
from xilrl.plants.blocks import lag
from xilrl.plants.egr import combustion, turbo
from xilrl.plants.egr.combustion import CYCLE, LEANEST
from xilrl.plants.egr.gas import (
    AIR_HEAT_CAPACITY,
    AIR_OXYGEN,
    CM2,
    GAS_CONSTANT,
    KELVIN,
    KPA,
    LITRE,
    OXYGEN_PER_FUEL,
    conductance,
)
from xilrl.plants.memory import Fields

_INTAKE_WALL_LAG_S = 0.5
_EXHAUST_WALL_LAG_S = 0.8


@kernel
def egr_valve_area(air_path: Fields, position: float) -> float:
    return float(air_path.egr_area_cm2 * CM2 * position)


@kernel
def turbine_outlet_pressure(p: Fields, s: Fields) -> float:
    return float((p.ambient.pressure_kpa + p.air_path.backpressure_kpa_per_kg_s * s.flow.cylinder) * KPA)


@kernel
def _move_actuators(p: Fields, s: Fields, dt: float) -> None:
    s.position.egr = lag(s.position.egr, s.command.egr, p.air_path.egr_lag_s, dt)
    s.position.vanes = lag(s.position.vanes, s.command.vanes, p.turbo.vane_lag_s, dt)
    s.position.throttle = lag(s.position.throttle, s.command.throttle, p.air_path.throttle_lag_s, dt)


@kernel
def _solve_flows(p: Fields, s: Fields, dt: float) -> None:
    """The flows over this step, taken at the pressures at its end.

    The manifolds settle within milliseconds when the drops are small. With each restriction as a conductance
    their two mass balances are linear, and solving them implicitly is stable at any step.
    """
    intake, exhaust, ambient = s.intake, s.exhaust, p.ambient.temperature_c + KELVIN
    supply = p.ambient.pressure_kpa * KPA * turbo.compressor_head(p.turbo, s.engine.turbo_speed, ambient)
    outlet = turbine_outlet_pressure(p, s)
    throttle_area = p.air_path.throttle_area_cm2 * s.position.throttle
    air_area = CM2 / math.sqrt(1 / p.turbo.compressor_area_cm2**2 + 1 / throttle_area**2)
    egr_area, turbine_area = (
        egr_valve_area(p.air_path, s.position.egr),
        turbo.turbine_area(p.turbo, s.position.vanes),
    )

    air = conductance(air_area, supply, intake.pressure, ambient)
    egr = conductance(egr_area, exhaust.pressure, intake.pressure, exhaust.temperature)
    egr *= exhaust.pressure > intake.pressure  # A reed valve stops backflow.
    turbine = conductance(turbine_area, exhaust.pressure, outlet, exhaust.temperature)
    cylinder = combustion.cylinder_conductance(p.engine, s.engine.speed, intake.temperature)
    s.flow.fuel = s.command.fuel_per_cycle * s.engine.speed / CYCLE

    intake_sum = p.air_path.intake_volume_l * LITRE / (GAS_CONSTANT * intake.temperature * dt) + air + egr + cylinder
    exhaust_sum = p.air_path.exhaust_volume_l * LITRE / (GAS_CONSTANT * exhaust.temperature * dt) + turbine + egr
    intake_source = intake.mass / dt + air * supply
    exhaust_source = exhaust.mass / dt + turbine * outlet + s.flow.fuel
    determinant = intake_sum * exhaust_sum - egr * (egr + cylinder)
    intake.pressure = (intake_source * exhaust_sum + egr * exhaust_source) / determinant
    exhaust.pressure = (exhaust_source * intake_sum + (egr + cylinder) * intake_source) / determinant

    s.flow.air = air * (supply - intake.pressure)
    s.flow.egr = egr * (exhaust.pressure - intake.pressure)
    s.flow.cylinder = cylinder * intake.pressure
    s.flow.turbine = turbine * (exhaust.pressure - outlet)


@kernel
def _mix(manifold: Fields, inflow: float, oxygen_inflow: float, dt: float) -> None:
    """Stir gas into a manifold. Gas that leaves has the manifold's composition and changes nothing."""
    if inflow > 0:
        manifold.oxygen = lag(manifold.oxygen, oxygen_inflow / inflow, manifold.mass / inflow, dt)


@kernel
def _charge_temperature(p: Fields, s: Fields) -> float:
    """Intercooled air and cooled exhaust gas, mixed."""
    compression = turbo.compressor_work(p.turbo, s.engine.turbo_speed) / AIR_HEAT_CAPACITY
    air = p.ambient.temperature_c + KELVIN + (1 - p.air_path.intercooler_effectiveness) * compression
    cooling = p.air_path.egr_cooler_effectiveness * (s.exhaust.temperature - s.engine.coolant_temperature)
    air_flow, egr_flow = max(s.flow.air, 1e-6), max(s.flow.egr, 0.0)
    return float((air_flow * air + egr_flow * (s.exhaust.temperature - cooling)) / (air_flow + egr_flow))


@kernel
def _burn(p: Fields, s: Fields, dt: float) -> float:
    """Torque and emissions. Returns the flow of fuel that burns."""
    engine, oxygen = s.engine, s.intake.oxygen
    engine.air_ratio = min(s.flow.cylinder * oxygen / (OXYGEN_PER_FUEL * s.flow.fuel + 1e-12), LEANEST)
    burnt = combustion.burnt_share(p.engine, oxygen) * min(engine.air_ratio, 1.0)
    indicated = combustion.indicated_torque(p.engine, burnt * s.command.fuel_per_cycle, engine.air_ratio)
    pumping = combustion.mean_torque(p.engine, s.exhaust.pressure - s.intake.pressure)
    engine.torque = indicated - pumping - combustion.friction_torque(p.engine, engine.speed, engine.coolant_temperature)
    if s.flow.fuel > 0:
        cold = combustion.coldness(p.engine, engine.coolant_temperature)
        fresh = combustion.fresh_air_nox_index(p.emissions, indicated / p.engine.peak_torque_nm, engine.speed, cold)
        s.total.nox += combustion.nox_index(p.emissions, fresh, oxygen) / 1000 * s.flow.fuel * dt
        s.total.soot += combustion.soot_index(p.emissions, engine.air_ratio, oxygen) / 1000 * s.flow.fuel * dt
    return float(burnt * s.flow.fuel)


@kernel
def run_engine(p: Fields, s: Fields, dt: float) -> None:
    intake, exhaust, flow, engine = s.intake, s.exhaust, s.flow, s.engine
    _move_actuators(p, s, dt)
    _solve_flows(p, s, dt)

    air, egr = max(flow.air, 0.0), max(flow.egr, 0.0)
    _mix(intake, air + egr, air * AIR_OXYGEN + egr * exhaust.oxygen, dt)
    burnt_flow = _burn(p, s, dt)
    blown_down = flow.cylinder + flow.fuel
    _mix(exhaust, blown_down, flow.cylinder * intake.oxygen - OXYGEN_PER_FUEL * burnt_flow, dt)

    intake.mass += (flow.air + flow.egr - flow.cylinder) * dt
    exhaust.mass += (blown_down - flow.egr - flow.turbine) * dt
    hot = combustion.exhaust_temperature(intake.temperature, flow.cylinder, burnt_flow)
    intake.temperature = lag(intake.temperature, _charge_temperature(p, s), _INTAKE_WALL_LAG_S, dt)
    exhaust.temperature = lag(exhaust.temperature, hot, _EXHAUST_WALL_LAG_S, dt)

    expansion = exhaust.pressure / turbine_outlet_pressure(p, s)
    driving = turbo.turbine_torque(p.turbo, engine.turbo_speed, max(flow.turbine, 0.0), exhaust.temperature, expansion)
    spin_up = turbo.shaft_acceleration(p.turbo, engine.turbo_speed, driving, max(flow.air, 0.0))
    engine.turbo_speed = max(engine.turbo_speed + spin_up * dt, 0.0)
    ambient = p.ambient.temperature_c + KELVIN
    engine.coolant_temperature += (
        combustion.coolant_heating(p.engine, burnt_flow, engine.coolant_temperature, ambient) * dt
    )

    s.total.air += flow.air * dt
    s.total.turbine += flow.turbine * dt
    s.total.fuel += flow.fuel * dt
    s.total.boost_deficit += max(s.ecu.boost_target - intake.pressure, 0.0) * dt
