"""A slow equal-percentage valve that holds a gas header's pressure. Nobody measures what the consumers take."""

import math
from typing import ClassVar

from control_task import ControlTask
from pi_controller import Pi

from xilrl import Action, Observation, RewardTerm, Signature, Step

SAMPLE_TIME_S, SUBSTEPS = 0.25, 2
SUPPLY_BAR, RELIEF_BAR, HEADER_LAG_S = 10.0, 8.0, 5.0
RANGEABILITY, VALVE_LAG_S, STROKE_PERCENT_S = 30.0, 1.0, 10.0
CAPACITY = 16.0  # Flows are in units of what the nominal consumers take at 1 bar.


def valve_flow(position, pressure):
    return CAPACITY * RANGEABILITY ** (position / 100 - 1) * math.sqrt(1 - (pressure / SUPPLY_BAR) ** 2)


class GasHeader(ControlTask):
    signature = Signature(
        sample_time_s=SAMPLE_TIME_S,
        observations=(
            Observation(name="pressure", unit="bar", low=0, high=10),
            Observation(name="set_point", unit="bar", low=0, high=10),
            Observation(name="position", unit="%", low=0, high=100),
        ),
        actions=(Action(name="valve", unit="%", low=0, high=100, rate_limit=STROKE_PERCENT_S, fallback=0),),
        rewards=(
            RewardTerm(name="error", unit="bar"),
            RewardTerm(name="failure", unit="", source="failure", weight=500),
        ),
    )
    episode_steps, holds = 320, 4
    noise, error_unit = 0.02, "bar"
    gains: ClassVar = {"gain": 30.15, "time_s": 2.563}

    def reset(self, scenario):
        self.begin(scenario.seed)
        self.pressure = self.rng.uniform(3, 6)
        opening = self.pressure / valve_flow(100, self.pressure)
        self.position = self.demand = 100 * (1 + math.log(opening, RANGEABILITY))
        self.loop = Pi(self.gains["gain"], self.gains["time_s"], SAMPLE_TIME_S, self.position)
        return self.sense()

    def readback(self):
        return [self.demand]

    def draw_set_point(self):
        self.set_point = self.rng.uniform(3, 6)

    def draw_disturbance(self):
        self.consumers = self.rng.uniform(0.7, 1.3)

    def step(self, action):
        self.demand, step_s = float(action[0]), SAMPLE_TIME_S / SUBSTEPS
        for _ in range(SUBSTEPS):
            self.position += (self.demand - self.position) * step_s / VALVE_LAG_S
            surplus = valve_flow(self.position, self.pressure) - self.consumers * self.pressure
            self.pressure += surplus * step_s / HEADER_LAG_S
        error = self.set_point - self.pressure
        self.record(action, error)
        ending = "failed" if self.pressure > RELIEF_BAR else None
        return Step(self.sense(), [abs(error)], ending, "the relief valve opened")

    def sense(self):
        self.measured = self.pressure + self.noise * self.rng.normal()
        return [self.measured, self.set_point, self.position]

    def reference(self):
        """A PI whose anti-windup knows the rate limit."""
        stroke = STROKE_PERCENT_S * SAMPLE_TIME_S
        low, high = max(self.demand - stroke, 0), min(self.demand + stroke, 100)
        return [self.loop(self.set_point - self.measured, low, high)]
