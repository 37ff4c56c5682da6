"""pcgym's five-stage extraction column: hold both outlets' concentrations with both flows. The feed is not measured."""

from typing import ClassVar

import numpy as np
from control_task import ControlTask
from pcgym_models import pcgym_model, runge_kutta, steady_state
from pi_controller import Pi

from xilrl import Action, Derivation, Observation, RewardTerm, Signature, Step

SAMPLE_TIME_S = 180.0
LIQUID_M3_H, GAS_M3_H = (10.0, 60.0), (20.0, 120.0)
FEED, SOLVENT = 0.6, 0.05  # The solute's share in the liquid and the gas that enter
RAFFINATE, EXTRACT = 8, 1  # X5 and Y1 among the states
OUTLETS = ("raffinate", "extract")


class ExtractionColumn(ControlTask):
    signature = Signature(
        sample_time_s=SAMPLE_TIME_S,
        observations=(
            *(Observation(name=name, unit="") for name in OUTLETS),
            *(Observation(name=f"{name}_set_point", unit="") for name in OUTLETS),
            *(
                Observation(
                    name=f"{name}_error",
                    unit="",
                    derived=Derivation(operation="difference", of=(f"{name}_set_point", name)),
                )
                for name in OUTLETS
            ),
        ),
        actions=(
            Action(name="liquid", unit="m3/h", low=LIQUID_M3_H[0], high=LIQUID_M3_H[1]),
            Action(name="gas", unit="m3/h", low=GAS_M3_H[0], high=GAS_M3_H[1]),
        ),
        rewards=(RewardTerm(name="error", unit="", weight=20),),
    )
    episode_steps, holds = 180, 3
    noise, error_unit = 0.001, "mol/mol"
    gains: ClassVar = {
        "liquid_gain": 834.7,
        "liquid_time_s": 1092.0,
        "gas_gain": 736.0,
        "gas_time_s": 353.1,
        "ratio": 0.3618,
    }
    model = pcgym_model("multistage_extraction")

    def operating_point(self):
        flows = self.rng.uniform(25, 45), self.rng.uniform(50, 85)
        return flows, steady_state(self.model, [0.2] * 10, np.array([*flows, FEED, SOLVENT]))

    def reset(self, scenario):
        self.begin(scenario.seed)
        (liquid, gas), self.state = self.operating_point()
        gains = self.gains
        self.liquid_loop = Pi(gains["liquid_gain"], gains["liquid_time_s"], SAMPLE_TIME_S, liquid)
        self.gas_loop = Pi(gains["gas_gain"], gains["gas_time_s"], SAMPLE_TIME_S, gas - gains["ratio"] * liquid)
        return self.sense()

    def draw_set_point(self):
        _, state = self.operating_point()
        self.set_points = state[RAFFINATE], state[EXTRACT]

    def draw_disturbance(self):
        self.feed = FEED + self.rng.uniform(-0.03, 0.03)

    def step(self, action):
        self.state = runge_kutta(self.model, self.state, np.array([*action, self.feed, SOLVENT]), SAMPLE_TIME_S / 3600)
        errors = self.set_points[0] - self.state[RAFFINATE], self.set_points[1] - self.state[EXTRACT]
        self.record(action, *errors)
        return Step(self.sense(), [abs(errors[0]) + abs(errors[1])])

    def sense(self):
        self.measured = [self.state[outlet] + self.noise * self.rng.normal() for outlet in (RAFFINATE, EXTRACT)]
        return [*self.measured, *self.set_points]

    def reference(self):
        """A PI for each outlet. The gas also follows the liquid in a ratio, which decouples them."""
        liquid = self.liquid_loop(self.set_points[0] - self.measured[0], *LIQUID_M3_H)
        return [liquid, self.gas_loop(self.measured[1] - self.set_points[1], *GAS_M3_H, self.gains["ratio"] * liquid)]
