"""A compressor that holds a vessel's pressure against a load that nobody measures. Too much pressure is a failure."""

import numpy as np

from xilrl import Action, Derivation, Observation, Plant, RewardTerm, Signature, Step

AMBIENT_KPA, BURST_KPA = 100.0, 290.0


class Vessel(Plant):
    signature = Signature(
        sample_time_s=0.1,
        observations=(
            Observation(name="pressure", unit="kPa", low=100, high=280),
            Observation(name="set_point", unit="kPa", low=100, high=280),
            Observation(name="speed", unit="krpm", low=50, high=150),
            Observation(
                name="error",
                unit="kPa",
                low=-20,
                high=20,
                derived=Derivation(operation="difference", of=("set_point", "pressure")),
            ),
        ),
        actions=(Action(name="demand", unit="krpm", low=50, high=150, rate_limit=60, fallback=50),),
        rewards=(RewardTerm(name="error", unit="kPa"), RewardTerm(name="failure", unit="", source="failure")),
    )
    episode_steps = 200
    gain, lag_s, noise_kpa = 1.0, 0.3, 0.0

    def reset(self, scenario):
        self.rng, self.steps = np.random.default_rng(scenario.seed), 0
        self.load = self.rng.uniform(0.9, 1.1)
        self.pressure = self.set_point = self.rng.uniform(180, 260)
        self.speed = self.integral = 100 * np.sqrt((self.pressure - AMBIENT_KPA) * self.load / (120 * self.gain))
        return self.sense()

    def readback(self):
        return [self.speed]

    def step(self, action):
        self.speed += (action[0] - self.speed) * 0.1 / self.lag_s
        steady = AMBIENT_KPA + 120 * self.gain * (self.speed / 100) ** 2 / self.load
        self.pressure += (steady - self.pressure) * 0.1 / 0.8
        self.steps += 1
        if self.steps % 100 == 50:
            self.set_point = self.rng.uniform(180, 260)
        ending = "failed" if self.pressure > BURST_KPA else None
        return Step(self.sense(), [abs(self.set_point - self.pressure)], ending, "the safety valve opened")

    def sense(self):
        self.measured = self.pressure + self.noise_kpa * self.rng.normal()
        return [self.measured, self.set_point, self.speed]

    def reference(self):
        error = self.set_point - self.measured
        self.integral = np.clip(self.integral + 0.05 * error, 50, 150)
        return [self.integral + 0.6 * error]


class VesselRig(Vessel):
    stage = "hil"
    gain, lag_s, noise_kpa = 0.85, 0.45, 0.3
