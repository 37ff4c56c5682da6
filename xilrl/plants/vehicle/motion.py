"""Longitudinal motion, the driver's feet and the choice of gear, in SI units."""

import math

from xilrl.jit import kernel
from xilrl.plants.blocks import lag
from xilrl.plants.memory import Fields, states
from xilrl.plants.vehicle.course import SLOPE, TARGET_ACCELERATION, TARGET_SPEED
from xilrl.plants.vehicle.parameters import GEARS
from xilrl.protocol.record import Floats

GRAVITY = 9.81
RPM = math.pi / 30
KMH = 1 / 3.6
STANDSTILL = 0.05  # m/s
PLANNING_LAG_S = 1.0  # The driver shifts for the power that lasts, not for a blip.

MOTION = states(
    "speed",
    "force_demand",  # At the wheels; negative to brake.
    "planned_power",
    "gear",  # 1 to GEARS
    "time_in_gear",
    "time",
    "distance",
    "speed_error_integral",
)


@kernel
def road_load(car: Fields, speed: float, slope: float) -> float:
    kmh = speed / KMH
    drag = car.road_load_n + (car.road_load_n_per_kmh + car.road_load_n_per_kmh2 * kmh) * kmh
    return float(drag + car.mass_kg * GRAVITY * slope)


@kernel
def gear_ratio(car: Fields, gear: float) -> float:
    """Engine radians per metre of road."""
    return float(car.rpm_per_kmh[int(gear) - 1] * RPM / KMH)


@kernel
def planned_force(car: Fields, ahead: Floats) -> float:
    """The wheel force that the speed trace calls for at this row of the course."""
    inertia = (car.mass_kg + car.rotating_mass_kg) * ahead[TARGET_ACCELERATION]
    if ahead[TARGET_SPEED] < STANDSTILL and ahead[TARGET_ACCELERATION] <= 0:
        return float(inertia - car.road_load_n)  # The foot rests on the brake.
    return float(inertia + road_load(car, ahead[TARGET_SPEED], ahead[SLOPE]))


@kernel
def follow_trace(car: Fields, driver: Fields, motion: Fields, ahead: Floats, dt: float) -> None:
    """The driver: feed-forward from the trace, feedback on the speed error, and a reaction time."""
    planned = planned_force(car, ahead)
    correction = car.mass_kg * driver.speed_gain_per_s * (ahead[TARGET_SPEED] - motion.speed)
    motion.force_demand = lag(motion.force_demand, planned + correction, driver.reaction_s, dt)
    motion.planned_power = lag(motion.planned_power, max(planned, 0.0) * ahead[TARGET_SPEED], PLANNING_LAG_S, dt)


@kernel
def preferred_gear(car: Fields, driver: Fields, motion: Fields) -> float:
    """One gear up or down when the engine speed leaves the band that suits the planned power."""
    gear: float = motion.gear
    lowest = (driver.shift_rpm + driver.shift_rpm_per_kw * motion.planned_power / 1000) * RPM
    margin, highest = driver.shift_hysteresis_rpm * RPM, driver.highest_rpm * RPM
    engine_speed = motion.speed * gear_ratio(car, gear)
    rested = motion.time_in_gear >= driver.hold_gear_s
    if gear < GEARS:
        wanted = motion.speed * gear_ratio(car, gear + 1) > lowest + margin
        if (rested and wanted) or engine_speed > highest:
            return gear + 1
    if gear > 1 and motion.speed * gear_ratio(car, gear - 1) < highest - 2 * margin:
        labouring = engine_speed < driver.shift_rpm * RPM - 2 * margin
        if (rested and engine_speed < lowest - margin) or labouring:
            return gear - 1
    return gear


@kernel
def start_moving(car: Fields, driver: Fields, motion: Fields, ahead: Floats) -> None:
    """Put the car on the trace at this row of the course, in the gear that the driver would have chosen."""
    motion.speed = ahead[TARGET_SPEED]
    motion.force_demand = planned_force(car, ahead)
    motion.planned_power = max(motion.force_demand, 0.0) * motion.speed
    motion.time_in_gear = driver.hold_gear_s
    motion.gear = 1.0
    for _ in range(GEARS):
        motion.gear = max(motion.gear, preferred_gear(car, driver, motion))


@kernel
def move(car: Fields, motion: Fields, traction: float, coupled_mass: float, ahead: Floats, dt: float) -> None:
    """Newton's law. The brakes supply what braking `traction` leaves undone, and the car never rolls back."""
    force = min(traction, motion.force_demand) if motion.force_demand < 0 else traction
    mass = car.mass_kg + car.rotating_mass_kg + coupled_mass
    motion.speed = max(motion.speed + (force - road_load(car, motion.speed, ahead[SLOPE])) / mass * dt, 0.0)
    motion.time += dt
    motion.time_in_gear += dt
    motion.distance += motion.speed * dt
    motion.speed_error_integral += abs(ahead[TARGET_SPEED] - motion.speed) * dt
