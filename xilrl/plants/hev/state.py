"""The hybrid's memory, in SI units. The charge runs from 0 to 1."""

import numpy as np
from numpy.typing import NDArray

from xilrl.plants.hev.parameters import HevParameters
from xilrl.plants.memory import fill, layout, states
from xilrl.plants.vehicle.motion import MOTION
from xilrl.plants.vehicle.parameters import Car

STATE = states("started", "row", "charge", "factor_integral", "fuel", "corrected_fuel", "largest_deviation")
MEMORY = np.dtype([("parameters", layout(HevParameters)), ("car", layout(Car)), ("motion", MOTION), ("state", STATE)])


def blank_memory(parameters: HevParameters) -> NDArray[np.void]:
    record = np.zeros(1, MEMORY)
    fill(record["parameters"], parameters)
    fill(record["car"], parameters.vehicle.as_car())
    return record
