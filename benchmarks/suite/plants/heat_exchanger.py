"""A steam heater that keeps water at 60 °C at the end of a pipe, 7 samples downstream. The flow is not measured."""

from collections import deque
from typing import ClassVar

from control_task import ControlTask
from pi_controller import Pi

from xilrl import Action, Observation, RewardTerm, Signature, Step

SAMPLE_TIME_S, SUBSTEPS, DEAD_TIME_STEPS = 2.0, 4, 7
SET_POINT_C, INLET_C, FLOW_KG_S = 60.0, 15.0, 1.0
STEAM_KW, SHELL_LAG_S = 340.0, 6.0
WATER_KG, WATER_KJ_KG_K = 25.0, 4.18


class HeatExchanger(ControlTask):
    signature = Signature(
        sample_time_s=SAMPLE_TIME_S,
        observations=(
            Observation(name="outlet", unit="°C", low=40, high=80),
            Observation(name="inlet", unit="°C", low=5, high=25),
        ),
        actions=(Action(name="steam_valve", unit="%", low=0, high=100),),
        rewards=(RewardTerm(name="squared_error", unit="K2", weight=0.1),),
    )
    episode_steps, holds = 360, 4
    noise, error_unit = 0.1, "K"
    gains: ClassVar = {"gain": 2.158, "time_s": 47.18, "feed_forward": 1.342}

    def reset(self, scenario):
        self.begin(scenario.seed)
        self.heat_kw, self.water = FLOW_KG_S * WATER_KJ_KG_K * (SET_POINT_C - INLET_C), SET_POINT_C
        self.pipe = deque([SET_POINT_C] * (DEAD_TIME_STEPS + 1), maxlen=DEAD_TIME_STEPS + 1)
        self.loop = Pi(self.gains["gain"], self.gains["time_s"], SAMPLE_TIME_S, 100 * self.heat_kw / STEAM_KW)
        return self.sense()

    def draw_set_point(self):
        """The set point is fixed, so the measured disturbance changes in its place."""
        self.inlet = INLET_C + self.rng.uniform(-5, 5)

    def draw_disturbance(self):
        self.flow = FLOW_KG_S * self.rng.uniform(0.75, 1.25)

    def step(self, action):
        steam_kw, step_s = STEAM_KW * float(action[0]) / 100, SAMPLE_TIME_S / SUBSTEPS
        for _ in range(SUBSTEPS):
            self.heat_kw += (steam_kw - self.heat_kw) * step_s / SHELL_LAG_S
            self.water += (self.flow * (self.inlet - self.water) + self.heat_kw / WATER_KJ_KG_K) * step_s / WATER_KG
        self.pipe.append(self.water)
        error = SET_POINT_C - self.pipe[0]
        self.record(action, error)
        return Step(self.sense(), [error**2])

    def sense(self):
        self.measured = [temperature + self.noise * self.rng.normal() for temperature in (self.pipe[0], self.inlet)]
        return self.measured

    def reference(self):
        """A PI, with the inlet temperature fed forward."""
        outlet, inlet = self.measured
        return [self.loop(SET_POINT_C - outlet, 0, 100, self.gains["feed_forward"] * (INLET_C - inlet))]
