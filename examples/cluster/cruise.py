"""A slow plant: a car that must follow a drive cycle, as if a co-simulation tool took its time over each step."""

import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from xilrl import Action, Observation, Plant, RewardTerm, Scenario, Signature, Step

MASS_KG = 1500.0
REFERENCE_GAIN_KN_PER_KMH = 0.2
# Files beside the plant travel with it to the cluster.
ROAD_LOAD = np.loadtxt(Path(__file__).with_name("road_load.csv"), delimiter=",", skiprows=1)


class Cruise(Plant):
    signature = Signature(
        sample_time_s=1.0,
        observations=(
            Observation(name="speed", unit="km/h", low=0, high=130),
            Observation(name="shortfall", unit="km/h", low=-10, high=10),
        ),
        actions=(Action(name="force", unit="kN", low=-4, high=4),),
        rewards=(RewardTerm(name="error", unit="km/h"), RewardTerm(name="power", unit="kW", weight=0.05)),
    )
    episode_steps = 50
    default_cycle = "udds"

    def __init__(self, step_takes_s: float = 0.0) -> None:
        self.step_takes_s = step_takes_s

    def reset(self, scenario: Scenario) -> list[float]:
        self.drive, self.time_s = scenario.drive, 0.0
        self.speed_kmh = self.target_kmh(0)
        self.energy_kj = self.worst_error_kmh = 0.0
        return self.observe()

    def step(self, action: NDArray[np.float64]) -> Step:
        time.sleep(self.step_takes_s)
        dt, force_n = self.signature.sample_time_s, action[0] * 1000
        load_n = np.interp(self.speed_kmh, *ROAD_LOAD.T)
        self.speed_kmh = max(self.speed_kmh + (force_n - load_n) / MASS_KG * dt * 3.6, 0.0)
        self.time_s += dt

        error_kmh = abs(self.target_kmh(self.time_s) - self.speed_kmh)
        power_kw = max(action[0], 0.0) * self.speed_kmh / 3.6
        self.energy_kj += power_kw * dt
        self.worst_error_kmh = max(self.worst_error_kmh, error_kmh)
        return Step(self.observe(), [error_kmh, power_kw])

    def reference(self) -> list[float]:
        return [REFERENCE_GAIN_KN_PER_KMH * self.observe()[1]]

    def metrics(self) -> dict[str, float]:
        return {"energy_kj": self.energy_kj, "worst_error_kmh": self.worst_error_kmh}

    def observe(self) -> list[float]:
        """The shortfall is against the speed that is due after the coming step."""
        return [self.speed_kmh, self.target_kmh(self.time_s + self.signature.sample_time_s) - self.speed_kmh]

    def target_kmh(self, time_s: float) -> float:
        return float(np.interp(time_s, self.drive.time_s, self.drive.speed_kmh))
