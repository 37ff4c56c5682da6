"""Small control loops with known answers."""

from collections import deque

import numpy as np

from xilrl import Action, Observation, Plant, RewardTerm, Signature, Step


class Lag(Plant):
    """A lag with dead time and a hidden load, under a sluggish PI. With `fixed`, the set point is no observation."""

    episode_steps = 120

    def __init__(self, fixed=None, power=1, gain=1.0, dead_steps=0, lag_steps=5.0, sick_seeds=0, load=None):
        self.fixed, self.power, self.gain, self.sick_seeds = fixed, power, gain, sick_seeds
        self.dead_steps, self.lag_steps, self.steady_load = dead_steps, lag_steps, load
        names = ["level", "echo", "weather"] + ["wanted"] * (fixed is None)
        self.signature = Signature(
            sample_time_s=0.5,
            observations=[Observation(name=name, unit="m") for name in names],
            actions=[Action(name="pump", unit="%", low=0, high=100)],
            rewards=[RewardTerm(name="error", unit="m"), RewardTerm(name="effort", unit="", weight=1e-4)],
        )

    def reset(self, scenario):
        if self.sick_seeds and scenario.seed % self.sick_seeds == 0:
            raise ValueError("the solver did not start")
        self.rng, self.steps = np.random.default_rng(scenario.seed), 0
        self.level, self.integral, self.pump = 40.0, 50.0, 50.0
        self.pipe = deque([50.0] * (self.dead_steps + 1), self.dead_steps + 1)
        return self.sense()

    def sense(self):
        if self.steps % 40 == 0:
            self.wanted, self.load = self.fixed or self.rng.uniform(30, 50), self.rng.uniform(-8, 8)
        if self.steady_load:
            self.wanted, self.load = 40.0, self.steady_load
        self.measured = self.level + 0.02 * self.rng.normal()
        return [self.measured, self.pump - 50, self.rng.normal(40, 5)] + [self.wanted] * (self.fixed is None)

    def step(self, action):
        self.pump, self.steps = action[0], self.steps + 1
        self.pipe.append(self.pump)
        self.level += (40 + self.gain * (self.pipe[0] - 50) + self.load - self.level) / self.lag_steps
        costs = [abs(self.wanted - self.level) ** self.power, (self.pump - 50) ** 2]
        return Step(self.sense(), costs)

    def reference(self):
        error = (self.wanted - self.measured) / self.gain
        self.integral += 0.3 * error / (self.lag_steps + 2 * self.dead_steps)
        return [self.integral + 0.3 * error]


class Bare(Lag):
    has_reference = False


class Relay(Lag):
    def reference(self):
        return [100.0 * (self.measured < self.wanted)]


class Selector(Plant):
    """The best of four unordered modes, and the best trim, follow from what is shown. The reference knows half."""

    signature = Signature(
        sample_time_s=1,
        observations=[Observation(name="shown", unit="", low=-1, high=1)],
        actions=[
            Action(name="mode", unit="", low=2, high=5, discrete=True),
            Action(name="trim", unit="", low=-1, high=1),
        ],
        rewards=[RewardTerm(name="wrong_mode", unit=""), RewardTerm(name="wrong_trim", unit="")],
    )
    episode_steps = 50

    def reset(self, scenario):
        self.rng = np.random.default_rng(scenario.seed)
        self.shown = self.rng.choice([-0.8, 0.8])
        return [self.shown]

    def step(self, action):
        costs = [action[0] != (5 if self.shown < 0 else 3), abs(action[1] - self.shown / 2)]
        self.shown = self.rng.choice([-0.8, 0.8])
        return Step([self.shown], costs)

    def reference(self):
        return [5, 0.0]
