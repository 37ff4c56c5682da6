"""A plant to start from: an oil tank that a heater must bring to a set temperature.

Replace the signature with your signals and `step` with your model, then run `xilrl check own-plant.toml`.
"""

import numpy as np
from numpy.typing import NDArray

from xilrl import Action, Derivation, Observation, Plant, RewardTerm, Scenario, Signature, Step

AMBIENT_C = 20.0
HEAT_CAPACITY_KJ_PER_K = 4.0
LOSS_KW_PER_K = 0.025
HEATER_LAG_S = 6.0


class HeatedTank(Plant):
    signature = Signature(
        sample_time_s=2.0,
        # Ranges are the usual operating ranges. They scale the network's inputs and clip nothing.
        observations=(
            Observation(name="temperature", unit="degC", low=20, high=100),
            Observation(name="set_point", unit="degC", low=20, high=100),
            Observation(name="heat_flow", unit="kW", low=0, high=3),
            # The controller computes derived signals itself, so `reset` and `step` leave them out.
            Observation(
                name="error",
                unit="K",
                low=-10,
                high=10,
                derived=Derivation(operation="difference", of=("set_point", "temperature")),
            ),
        ),
        # The fallback is the value at which the actuator is safe.
        actions=(Action(name="heater", unit="%", low=0, high=100, fallback=0),),
        # Terms are costs, reported without weights. The config's [reward] weighs them.
        rewards=(RewardTerm(name="error", unit="K"), RewardTerm(name="energy", unit="kW")),
    )
    episode_steps = 150

    def __init__(self, heater_kw: float = 3.0) -> None:
        self.heater_kw = heater_kw

    def reset(self, scenario: Scenario) -> list[float]:
        rng = np.random.default_rng(scenario.seed)  # The only source of randomness, so that runs repeat.
        self.set_point_c = rng.uniform(45, 75)
        self.temperature_c = self.set_point_c + rng.uniform(-15, 5)
        self.heat_flow_kw = self.energy_kj = 0.0
        return [self.temperature_c, self.set_point_c, self.heat_flow_kw]

    def step(self, action: NDArray[np.float64]) -> Step:
        dt = self.signature.sample_time_s
        power_kw = action[0] / 100 * self.heater_kw
        self.heat_flow_kw += (power_kw - self.heat_flow_kw) * dt / HEATER_LAG_S
        loss_kw = LOSS_KW_PER_K * (self.temperature_c - AMBIENT_C)
        self.temperature_c += (self.heat_flow_kw - loss_kw) * dt / HEAT_CAPACITY_KJ_PER_K
        self.energy_kj += power_kw * dt

        observations = [self.temperature_c, self.set_point_c, self.heat_flow_kw]
        rewards = [abs(self.set_point_c - self.temperature_c), power_kw]
        if self.temperature_c > 120:
            return Step(observations, rewards, "failed", "the oil overheated")
        return Step(observations, rewards)

    def reference(self) -> list[float]:
        """Optional: the controller that you use today, here a thermostat. The agent is shown beside it."""
        return [100.0 if self.temperature_c < self.set_point_c else 0.0]

    def metrics(self) -> dict[str, float]:
        """Optional: totals of the episode, for the same table."""
        return {"energy_kj": self.energy_kj}
