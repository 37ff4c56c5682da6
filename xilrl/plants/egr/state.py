"""The diesel's memory, in SI units. Oxygen is a mass fraction, and actuator positions run from 0 to 1."""

import numpy as np

from xilrl.plants.egr.parameters import EgrParameters
from xilrl.plants.memory import layout, states
from xilrl.plants.vehicle.motion import MOTION

TICK_S = 0.02

_MANIFOLD = states("mass", "temperature", "oxygen", "pressure")

STATE = np.dtype(
    [
        ("intake", _MANIFOLD),
        ("exhaust", _MANIFOLD),
        ("motion", MOTION),
        ("engine", states("speed", "torque", "coolant_temperature", "air_ratio", "turbo_speed")),
        ("clutch", states("locked", "torque", "shift_time_left")),
        ("position", states("egr", "vanes", "throttle")),
        ("command", states("egr", "vanes", "throttle", "pedal", "fuel_per_cycle")),
        ("ecu", states("boost_target", "boost_integral", "load", "wanted_fuel_per_cycle", "oxygen_integral")),
        ("flow", states("air", "egr", "cylinder", "turbine", "fuel")),
        ("total", states("air", "turbine", "fuel", "nox", "soot", "boost_deficit")),
    ]
)
MEMORY = np.dtype([("parameters", layout(EgrParameters)), ("state", STATE)])
