"""How the driver takes the car through a drive cycle.

The pedal asks for no more than the engine alone can give, so the demand is met with any action and at any
charge. The motion is then the same under every controller, and is worked out before the episode.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xilrl.jit import entry_point, kernel
from xilrl.plants.hev.driveline import engine_force_limit, front_ratio
from xilrl.plants.hev.parameters import HevParameters
from xilrl.plants.hev.signature import SAMPLE_TIME_S
from xilrl.plants.hev.state import MEMORY, blank_memory
from xilrl.plants.memory import Fields
from xilrl.plants.vehicle.course import SLOPE, TARGET_SPEED, plan_course
from xilrl.plants.vehicle.motion import follow_trace, move, preferred_gear, road_load, start_moving
from xilrl.plants.vehicle.parameters import GEARS
from xilrl.protocol.drive import Drive
from xilrl.protocol.record import Floats

SOURCES = ("plants/hev/*.py", "plants/vehicle/*.py", "plants/blocks.py", "plants/compiled.py")

SPEED, WANTED_SPEED, DISTANCE, SPEED_ERROR_INTEGRAL, MEAN_SPEED, FORCE, GEAR = range(7)
"""A trip has a row per step and one for its end: four columns on that instant, three on the step from it."""


class Demand(NamedTuple):
    """What the powertrain has to do during one step."""

    speed: float
    force: float
    """At the wheels; negative to brake."""
    gear: float


def plan_trip(parameters: HevParameters, drive: Drive) -> Floats:
    course = plan_course(drive, parameters.driver, SAMPLE_TIME_S)
    return _follow_course(blank_memory(parameters).view(np.uint8), course)


@kernel
def demand_at(trip: Floats, row: int) -> Demand:
    return Demand(trip[row, MEAN_SPEED], trip[row, FORCE], trip[row, GEAR])


@kernel
def _pull(p: Fields, car: Fields, motion: Fields, gear: float, resistance: float) -> float:
    """As much of the driver's demand as the engine can give in this gear, at the mean speed that results."""
    at_peak_torque = p.engine.peak_torque_nm * front_ratio(p.vehicle, gear) * p.vehicle.front_efficiency
    force: float = min(motion.force_demand, at_peak_torque)
    for _ in range(50):
        gain = (force - resistance) / (car.mass_kg + car.rotating_mass_kg) * SAMPLE_TIME_S
        limit = engine_force_limit(p, motion.speed + max(gain, -motion.speed) / 2, gear)
        if force <= limit:
            break
        force = limit
    return force


@kernel
def _shift(p: Fields, car: Fields, motion: Fields, resistance: float) -> None:
    """The driver's choice, or else the nearest gear that meets the demand, or else the strongest."""
    # Hard braking passes through several gears within a step.
    for _ in range(GEARS):
        gear = preferred_gear(car, p.driver, motion)
        if gear != motion.gear:
            motion.gear, motion.time_in_gear = gear, 0.0
    preferred = motion.gear
    for distance in range(1, GEARS):
        for gear in (preferred - distance, preferred + distance):
            present = _pull(p, car, motion, motion.gear, resistance)
            if 1 <= gear <= GEARS and _pull(p, car, motion, gear, resistance) > present:
                motion.gear, motion.time_in_gear = gear, 0.0


@entry_point(*SOURCES)
def _follow_course(memory: NDArray[np.uint8], course: Floats) -> Floats:
    record = memory.view(MEMORY)[0]
    p, car, motion = record["parameters"], record["car"], record["motion"]
    trip = np.zeros((len(course), GEAR + 1))
    start_moving(car, p.driver, motion, course[0])
    for row in range(len(course)):
        speed, ahead = motion.speed, course[min(row + 1, len(course) - 1)]
        trip[row, SPEED], trip[row, WANTED_SPEED] = speed, course[row, TARGET_SPEED]
        trip[row, SPEED_ERROR_INTEGRAL] = motion.speed_error_integral
        if row > 0:
            trip[row, DISTANCE] = trip[row - 1, DISTANCE] + trip[row - 1, MEAN_SPEED] * SAMPLE_TIME_S

        resistance = road_load(car, speed, ahead[SLOPE])
        follow_trace(car, p.driver, motion, course[row], SAMPLE_TIME_S)
        _shift(p, car, motion, resistance)
        force = _pull(p, car, motion, motion.gear, resistance)
        move(car, motion, force, 0.0, ahead, SAMPLE_TIME_S)
        if motion.speed == 0 and force < 0:
            # What the brakes hold beyond stopping the car does no work, and cannot be recovered.
            stopping = resistance - (car.mass_kg + car.rotating_mass_kg) * speed / SAMPLE_TIME_S
            force = min(stopping, 0.0)
        trip[row, MEAN_SPEED], trip[row, FORCE], trip[row, GEAR] = (
            (speed + motion.speed) / 2,
            force,
            motion.gear,
        )
    return trip
