"""The whole diesel car, one sample time at a time."""

import numpy as np
from numpy.typing import NDArray

from xilrl.jit import entry_point, kernel
from xilrl.plants.blocks import clamp
from xilrl.plants.compiled import FAILED, RUNNING, TRUNCATED
from xilrl.plants.egr.driveline import gearbox_speed, operate_controls, turn_wheels
from xilrl.plants.egr.ecu import control_boost, control_fuel, control_throttle
from xilrl.plants.egr.engine import run_engine
from xilrl.plants.egr.gas import AIR_OXYGEN, GAS_CONSTANT, KELVIN, KPA, LITRE, oxygen_percent
from xilrl.plants.egr.reference import reference_valve_velocity
from xilrl.plants.egr.signature import SAMPLE_TIME_S
from xilrl.plants.egr.state import MEMORY, TICK_S
from xilrl.plants.memory import Fields
from xilrl.plants.vehicle.course import TARGET_SPEED
from xilrl.plants.vehicle.motion import KMH, RPM, follow_trace, start_moving
from xilrl.protocol.record import Floats

TICKS = round(SAMPLE_TIME_S / TICK_S)


@kernel
def _start(p: Fields, s: Fields, ahead: Floats) -> None:
    start_moving(p.car, p.driver, s.motion, ahead)
    s.engine.speed = max(gearbox_speed(p, s), p.engine.idle_rpm * RPM)
    s.position.throttle = s.command.throttle = 1.0
    s.ecu.boost_target = p.ambient.pressure_kpa * KPA
    for manifold, volume_l in (
        (s.intake, p.air_path.intake_volume_l),
        (s.exhaust, p.air_path.exhaust_volume_l),
    ):
        manifold.pressure, manifold.temperature = (
            p.ambient.pressure_kpa * KPA,
            p.ambient.temperature_c + KELVIN,
        )
        manifold.mass = manifold.pressure * volume_l * LITRE / (GAS_CONSTANT * manifold.temperature)
        manifold.oxygen = AIR_OXYGEN


@kernel
def _tick(p: Fields, s: Fields, ahead: Floats, valve_velocity: float) -> None:
    follow_trace(p.car, p.driver, s.motion, ahead, TICK_S)
    operate_controls(p, s)
    control_fuel(p, s)
    control_boost(p, s)
    control_throttle(p, s)
    s.command.egr = clamp(s.command.egr + valve_velocity / 100 * TICK_S, 0.0, 1.0)
    for _ in range(int(p.substeps)):
        run_engine(p, s, TICK_S / p.substeps)
        turn_wheels(p, s, ahead, TICK_S / p.substeps)


@kernel
def measure(s: Fields) -> tuple[float, ...]:
    """The measured observations."""
    return (
        s.engine.speed / RPM,
        s.intake.pressure / KPA,
        s.ecu.boost_target / KPA,
        s.command.pedal * 100,
        s.engine.coolant_temperature - KELVIN,
        s.motion.gear,
        s.motion.speed / KMH,
        s.position.egr * 100,
    )


@entry_point("plants/egr/*.py", "plants/vehicle/*.py", "plants/blocks.py", "plants/compiled.py")
def advance(memory: NDArray[np.uint8], course: Floats, action: Floats, reading: Floats) -> int:
    """The plant's kernel. On blank state it first puts the car at the start of the course."""
    record = memory.view(MEMORY)[0]
    p, s = record["parameters"], record["state"]
    if s.intake.mass == 0:
        _start(p, s, course[0])
    nox, soot, deficit = s.total.nox, s.total.soot, s.total.boost_deficit
    row, last_row, stalled = round(s.motion.time / TICK_S), len(course) - 1, False
    for _ in range(TICKS):
        row = min(row + 1, last_row)
        _tick(p, s, course[row], action[0])
        stalled = stalled or s.engine.speed < p.engine.stall_rpm * RPM

    values = (
        *measure(s),
        # The reward terms, as means over the step
        (s.total.nox - nox) * 1000 / SAMPLE_TIME_S,
        (s.total.soot - soot) * 1000 / SAMPLE_TIME_S,
        (s.total.boost_deficit - deficit) / KPA / SAMPLE_TIME_S,
        reference_valve_velocity(p, s),
        # The traces
        course[row, TARGET_SPEED] / KMH,
        s.engine.torque,
        s.flow.egr / s.flow.cylinder * 100,
        oxygen_percent(s.intake.oxygen),
        s.engine.air_ratio,
        s.exhaust.pressure / KPA,
        s.engine.turbo_speed / RPM / 1000,
        s.position.vanes * 100,
        s.flow.fuel * 1000,
    )
    for column in range(len(values)):
        reading[column] = values[column]
    return FAILED if stalled else TRUNCATED if row + TICKS > last_row else RUNNING
