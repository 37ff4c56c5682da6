"""Pedal, clutch and manual gearbox: between the driver's wish and the crankshaft."""

from xilrl.jit import kernel
from xilrl.plants.blocks import clamp, lag
from xilrl.plants.egr.combustion import full_load_torque
from xilrl.plants.egr.ecu import loss_torque
from xilrl.plants.egr.state import TICK_S
from xilrl.plants.memory import Fields
from xilrl.plants.vehicle.motion import RPM, gear_ratio, move, preferred_gear
from xilrl.protocol.record import Floats

_SHIFT_S = 0.4
_SYNCHRONISING_LAG_S = 0.1
_PEDAL_LAG_S = 0.1
_CLUTCH_LAG_S = 0.2
_BITE_SPEED = 200 * RPM  # The driver eases the clutch as the engine sags, but not enough to save a weak one.
_BITE_GAIN = 1.8  # Nm of clutch torque per rad/s above that
_LAUNCH_GAIN = 1.0  # Nm of extra pedal per rad/s below the launch speed


@kernel
def gearbox_speed(p: Fields, s: Fields) -> float:
    return float(s.motion.speed * gear_ratio(p.car, s.motion.gear))


@kernel
def operate_controls(p: Fields, s: Fields) -> None:
    """The driver's hands and feet, once per tick."""
    motion, clutch, idle = s.motion, s.clutch, p.engine.idle_rpm * RPM
    gear = preferred_gear(p.car, p.driver, motion)
    if gear != motion.gear and clutch.shift_time_left <= 0:
        motion.gear, motion.time_in_gear, clutch.shift_time_left = gear, 0.0, _SHIFT_S
    clutch.shift_time_left -= TICK_S
    if clutch.shift_time_left > 0 or gearbox_speed(p, s) < idle:
        clutch.locked = False
    elif gearbox_speed(p, s) > s.engine.speed - 50 * RPM:
        clutch.locked = True

    losses = loss_torque(p, s)
    torque = motion.force_demand / (gear_ratio(p.car, motion.gear) * p.car.driveline_efficiency)
    slipping = 0.0
    if not clutch.locked:
        if clutch.shift_time_left > 0 or torque <= 0:
            torque = -losses
        else:
            slipping = clamp(_BITE_GAIN * (s.engine.speed - _BITE_SPEED), 0.0, torque)
            torque = slipping + _LAUNCH_GAIN * (idle + (100 + 5 * min(torque, 200.0)) * RPM - s.engine.speed)
    clutch.torque = lag(clutch.torque, slipping, _CLUTCH_LAG_S, TICK_S)
    pedal = clamp((torque + losses) / (full_load_torque(p.engine, s.engine.speed) + losses), 0.0, 1.0)
    s.command.pedal = lag(s.command.pedal, pedal, _PEDAL_LAG_S, TICK_S)
    if pedal == 0 and s.command.pedal < 0.01:
        s.command.pedal = 0.0


@kernel
def turn_wheels(p: Fields, s: Fields, ahead: Floats, dt: float) -> None:
    ratio = gear_ratio(p.car, s.motion.gear)
    to_wheels = ratio * p.car.driveline_efficiency
    if s.clutch.locked:
        move(p.car, s.motion, s.engine.torque * to_wheels, p.engine.inertia_kg_m2 * ratio**2, ahead, dt)
        s.engine.speed = gearbox_speed(p, s)
    elif s.clutch.shift_time_left > 0:
        move(p.car, s.motion, 0.0, 0.0, ahead, dt)
        synchronous = max(gearbox_speed(p, s), p.engine.idle_rpm * RPM)
        s.engine.speed = lag(s.engine.speed, synchronous, _SYNCHRONISING_LAG_S, dt)
    else:
        move(p.car, s.motion, s.clutch.torque * to_wheels, 0.0, ahead, dt)
        s.engine.speed += (s.engine.torque - s.clutch.torque) / p.engine.inertia_kg_m2 * dt
    s.engine.speed = max(s.engine.speed, 10.0)  # Far below a stall; it keeps the last step's numbers finite.
