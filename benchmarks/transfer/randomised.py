"""An ingredient on trial: a simulated diesel with another valve, bus and boost sensor in each training episode.

It borrows the virtual rig's models of them, which is the kindest case for this ingredient.
"""

import numba
import numpy as np

from xilrl.minion.rigs.virtual import diesel
from xilrl.minion.rigs.virtual.gap import Gap
from xilrl.plants.compiled import FAILED, KERNEL_SIGNATURE, RUNNING, Simulation
from xilrl.plants.egr.model import TICKS
from xilrl.plants.egr.plant import EgrPlant
from xilrl.plants.egr.state import MEMORY

RANGES = {
    "valve": {"dead_time_s": (0, 0.15), "backlash_percent": (0, 4), "offset_percent": (-10, 10)},
    "bus": {"delay_s": (0, 0.15)},
}
_ENGINE = MEMORY.itemsize


@numba.njit(KERNEL_SIGNATURE, nogil=True)
def advance(memory, course, action, reading):
    engine, rig = memory[:_ENGINE], memory[_ENGINE:]
    diesel._run(engine, rig, course, TICKS, action[0], True)
    code = diesel._sample(engine, rig, reading[8:11])
    reading[:8] = rig.view(diesel._RIG)[0].sensed
    return FAILED if code else RUNNING


class RandomisedDiesel(EgrPlant):
    def simulation(self, scenario):
        if scenario.purpose == "validate":
            return super().simulation(scenario)
        rng = np.random.default_rng(round(scenario.drive.offset_s))  # The repeats of a segment share their hardware.
        drawn = {part: {key: rng.uniform(*ends) for key, ends in keys.items()} for part, keys in RANGES.items()}
        drawn["sensors"] = {"boost": {"lag_s": rng.uniform(0, 0.3)}}
        car = diesel.Diesel(Gap.of(drawn | {"ageing": {"cooler_fouling": 0.0, "turbo_wear": 0.0}}), scenario)
        self.state, reading = car._plant.state, np.zeros(self.columns.traces.stop)
        reading[:8] = car.sensed
        return Simulation(advance, np.concatenate([car._engine, car._rig]), car._course, reading)
