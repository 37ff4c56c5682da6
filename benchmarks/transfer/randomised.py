"""An ingredient on trial: a simulated diesel with another valve, bus and boost sensor in each training episode.

It borrows the virtual rig's models of them, which is the kindest case for this ingredient.
"""

import numpy as np

from xilrl import Plant
from xilrl.plants.egr.plant import EgrPlant

RANGES = {
    "valve": {"dead_time_s": (0, 0.15), "backlash_percent": (0, 4), "offset_percent": (-10, 10)},
    "bus": {"delay_s": (0, 0.15)},
}
AS_NEW = {"ageing": {"cooler_fouling": 0.0, "turbo_wear": 0.0}}


class RandomisedDiesel(Plant):
    signature, episode_steps, default_cycle = EgrPlant.signature, EgrPlant.episode_steps, EgrPlant.default_cycle

    def reset(self, scenario):
        self._car = EgrPlant()
        if scenario.purpose == "train":
            rng = np.random.default_rng(
                round(scenario.drive.offset_s)
            )  # The repeats of a segment share their hardware.
            drawn = {part: {key: rng.uniform(*ends) for key, ends in keys.items()} for part, keys in RANGES.items()}
            self._car, _ = self._car.on_a_rig(drawn | AS_NEW | {"sensors": {"boost": {"lag_s": rng.uniform(0, 0.3)}}})
        return self._car.reset(scenario)

    def step(self, action):
        return self._car.step(action)

    def metrics(self):
        return self._car.metrics()
