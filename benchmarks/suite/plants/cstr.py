"""pcgym's exothermic reactor: hold the outlet concentration with the jacket, against a feed that nobody measures."""

from typing import ClassVar

import numpy as np
from control_task import ControlTask
from pcgym_models import pcgym_model, runge_kutta, steady_state
from pi_controller import Pi

from xilrl import Action, Derivation, Observation, RewardTerm, Signature, Step

SAMPLE_TIME_S = 20.0
JACKET_K = (293.0, 303.0)
FEED_K, FEED_MOL_L = 350.0, 1.0
HOTTEST_K, TRIP_K = 328.0, 340.0
HOTTEST_JACKET_K = 301.4  # It holds the reactor at HOTTEST_K with the nominal feed.


class Reactor(ControlTask):
    signature = Signature(
        sample_time_s=SAMPLE_TIME_S,
        observations=(
            Observation(name="concentration", unit="mol/l", low=0.8, high=0.95),
            Observation(name="temperature", unit="K", low=310, high=340),
            Observation(name="set_point", unit="mol/l", low=0.8, high=0.95),
            Observation(
                name="error",
                unit="mol/l",
                low=-0.05,
                high=0.05,
                derived=Derivation(operation="difference", of=("set_point", "concentration")),
            ),
        ),
        actions=(Action(name="jacket", unit="K", low=JACKET_K[0], high=JACKET_K[1]),),
        rewards=(
            RewardTerm(name="error", unit="mol/l", weight=100),
            RewardTerm(name="overheating", unit="K", weight=1),
            RewardTerm(name="failure", unit="", source="failure", weight=500),
        ),
    )
    episode_steps, holds = 120, 4
    noise, error_unit = 0.0005, "mol/l"
    gains: ClassVar = {"outer_gain": 342.2, "outer_time_s": 25.13, "inner_gain": 1.569, "override_gain": 1.251}
    model = pcgym_model("cstr")

    def reset(self, scenario):
        self.begin(scenario.seed)
        jacket = self.rng.uniform(297, 301)
        self.state = steady_state(self.model, [0.88, 324], np.array([jacket, FEED_K, FEED_MOL_L]))
        observations = self.sense()
        integral = jacket + self.gains["inner_gain"] * self.temperature
        self.outer = Pi(self.gains["outer_gain"], self.gains["outer_time_s"], SAMPLE_TIME_S, integral)
        return observations

    def draw_set_point(self):
        self.set_point = self.rng.uniform(0.86, 0.91)

    def draw_disturbance(self):
        self.feed = FEED_K + self.rng.uniform(-2, 2), FEED_MOL_L + self.rng.uniform(-0.015, 0.015)

    def step(self, action):
        self.state = runge_kutta(self.model, self.state, np.array([action[0], *self.feed]), SAMPLE_TIME_S / 60, 2)
        concentration, temperature = self.state
        error = self.set_point - concentration
        self.record(action, error)
        ending = "failed" if temperature > TRIP_K else None
        return Step(self.sense(), [abs(error), max(temperature - HOTTEST_K, 0)], ending, "the reactor ran away")

    def sense(self):
        self.concentration = self.state[0] + self.noise * self.rng.normal()
        self.temperature = self.state[1] + 0.05 * self.rng.normal()
        return [self.concentration, self.temperature, self.set_point]

    def reference(self):
        """A PI on the concentration over a P controller on the temperature, with an override near its limit."""
        low, high = JACKET_K
        override = HOTTEST_JACKET_K + self.gains["override_gain"] * (HOTTEST_K - self.temperature)
        inner = -self.gains["inner_gain"] * self.temperature
        return [self.outer(self.concentration - self.set_point, low, min(max(override, low), high), inner)]
