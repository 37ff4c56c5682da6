"""The two axles: clutch and gearbox from the engine to the front, one ratio from the motor to the rear."""

from xilrl.jit import kernel
from xilrl.plants.hev.engine import full_load_torque
from xilrl.plants.memory import Fields
from xilrl.plants.vehicle.motion import RPM


@kernel
def front_ratio(vehicle: Fields, gear: float) -> float:
    """Engine radians per metre of road."""
    return float(vehicle.gear_ratios[int(gear) - 1] * vehicle.front_axle_ratio / vehicle.tyre_radius_m)


@kernel
def rear_ratio(vehicle: Fields) -> float:
    """Motor radians per metre of road."""
    return float(vehicle.rear_axle_ratio / vehicle.tyre_radius_m)


@kernel
def engine_torque_for(vehicle: Fields, gear: float, force: float) -> float:
    return float(force / (front_ratio(vehicle, gear) * vehicle.front_efficiency))


@kernel
def engine_speed_for(p: Fields, speed: float, gear: float, torque: float) -> float:
    """Without torque the clutch is open and the engine idles. In first gear it slips, the more under load."""
    idle = float(p.engine.idle_rpm * RPM)
    if torque <= 0:
        return idle
    locked = speed * front_ratio(p.vehicle, gear)
    launch = idle + (p.engine.peak_torque_rpm * RPM - idle) * torque / p.engine.peak_torque_nm
    return float(max(locked, launch)) if gear == 1 else locked


@kernel
def engine_force_limit(p: Fields, speed: float, gear: float) -> float:
    """The most that the engine can pull with."""
    torque = full_load_torque(p.engine, engine_speed_for(p, speed, gear, p.engine.peak_torque_nm))
    return float(torque * front_ratio(p.vehicle, gear) * p.vehicle.front_efficiency)


@kernel
def motor_force(vehicle: Fields, torque: float) -> float:
    efficiency = vehicle.rear_efficiency if torque > 0 else 1 / vehicle.rear_efficiency
    return float(torque * rear_ratio(vehicle) * efficiency)


@kernel
def motor_torque_for(vehicle: Fields, force: float) -> float:
    efficiency = vehicle.rear_efficiency if force > 0 else 1 / vehicle.rear_efficiency
    return float(force / (rear_ratio(vehicle) * efficiency))
