"""The split of the driver's demand between engine, motor and brakes, within the limits of each."""

from typing import NamedTuple

from xilrl.jit import kernel
from xilrl.plants.blocks import clamp
from xilrl.plants.hev import battery, driveline
from xilrl.plants.hev.engine import fuel_flow
from xilrl.plants.hev.motor import electric_power, torque_limit
from xilrl.plants.hev.signature import HIGHEST_TORQUE_NM, LOWEST_TORQUE_NM
from xilrl.plants.hev.trip import Demand
from xilrl.plants.memory import Fields
from xilrl.plants.vehicle.motion import KMH

IDLING, ENGINE_ONLY, MOTOR_ONLY, ASSISTING, REGENERATING, CHARGING = range(6)
"""1 to 5 are the modes A to E. In 0 the car stands, or slows without the motor."""


class Split(NamedTuple):
    motor_torque: float
    electric_power: float
    engine_torque: float
    engine_speed: float
    fuel_flow: float


@kernel
def regeneration_torque(p: Fields, demand: Demand) -> float:
    """The rule for braking: the rear axle's share, which fades out at walking pace."""
    fade = clamp(2 * demand.speed / (p.regeneration.full_speed_kmh * KMH) - 1, 0.0, 1.0)
    return driveline.motor_torque_for(p.vehicle, demand.force * p.regeneration.braking_share * fade)


@kernel
def torque_range(p: Fields, demand: Demand) -> tuple[float, float]:
    """The motor torques with which motor and engine can meet the demand. In braking there is only one."""
    limit = torque_limit(p.motor, demand.speed * driveline.rear_ratio(p.vehicle))
    if demand.force <= 0:
        torque = max(regeneration_torque(p, demand), -limit)
        return torque, torque
    engine_reserve = max(driveline.engine_force_limit(p, demand.speed, demand.gear) - demand.force, 0.0)
    return (
        max(driveline.motor_torque_for(p.vehicle, -engine_reserve), -limit, LOWEST_TORQUE_NM),
        min(driveline.motor_torque_for(p.vehicle, demand.force), limit, HIGHEST_TORQUE_NM),
    )


@kernel
def within_battery_limits(p: Fields, demand: Demand, charge: float, torque: float) -> float:
    """The torque, cut back towards zero as far as the battery needs."""
    speed = demand.speed * driveline.rear_ratio(p.vehicle)
    least, most = battery.power_range(p.battery, charge)
    if least <= electric_power(p.motor, speed, torque) <= most:
        return torque
    allowed, refused = 0.0, torque
    for _ in range(24):
        middle = (allowed + refused) / 2
        if least <= electric_power(p.motor, speed, middle) <= most:
            allowed = middle
        else:
            refused = middle
    return allowed


@kernel
def split_at(p: Fields, demand: Demand, torque: float) -> Split:
    """The engine gives what this motor torque leaves of the demand."""
    engine_torque = 0.0
    # Compared as torques, so that the top of the torque range leaves exactly nothing.
    if demand.force > 0 and torque < driveline.motor_torque_for(p.vehicle, demand.force):
        rest = demand.force - driveline.motor_force(p.vehicle, torque)
        engine_torque = driveline.engine_torque_for(p.vehicle, demand.gear, rest)
    engine_speed = driveline.engine_speed_for(p, demand.speed, demand.gear, engine_torque)
    power = electric_power(p.motor, demand.speed * driveline.rear_ratio(p.vehicle), torque)
    return Split(torque, power, engine_torque, engine_speed, fuel_flow(p.engine, engine_speed, engine_torque))


@kernel
def split_for(p: Fields, demand: Demand, charge: float, wanted_torque: float) -> Split:
    """What the powertrain makes of an action."""
    lowest, highest = torque_range(p, demand)
    torque = within_battery_limits(p, demand, charge, clamp(wanted_torque, lowest, highest))
    return split_at(p, demand, torque)


@kernel
def candidate_torque(lowest: float, highest: float, index: int, steps: int) -> float:
    """For searches: indices from -steps to steps span the range, with both its ends and zero exactly."""
    return (lowest if index < 0 else highest) * (abs(index) / steps)


@kernel
def charge_after(p: Fields, charge: float, split: Split) -> float:
    open_circuit = battery.open_circuit_voltage(p.battery, charge)
    current = battery.current_for(p.battery, open_circuit, split.electric_power)
    return battery.charge_after(p.battery, charge, current)


@kernel
def mode(split: Split) -> int:
    if split.motor_torque == 0:
        return ENGINE_ONLY if split.engine_torque > 0 else IDLING
    if split.motor_torque > 0:
        return ASSISTING if split.engine_torque > 0 else MOTOR_ONLY
    return CHARGING if split.engine_torque > 0 else REGENERATING
