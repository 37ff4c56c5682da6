"""pcgym's four tanks: hold the two lower levels with two pumps that wear. Most of each flow goes to the far side."""

from typing import ClassVar

from control_task import ControlTask
from pcgym_models import pcgym_model, runge_kutta, steady_state
from pi_controller import Pi

from xilrl import Action, Observation, RewardTerm, Signature, Step

SAMPLE_TIME_S = 10.0
PUMP_V = (0.0, 10.0)


class FourTanks(ControlTask):
    signature = Signature(
        sample_time_s=SAMPLE_TIME_S,
        observations=tuple(
            Observation(name=name, unit="m")
            for name in ("level_1", "level_2", "level_3", "level_4", "set_point_1", "set_point_2")
        ),
        actions=tuple(Action(name=name, unit="V", low=PUMP_V[0], high=PUMP_V[1]) for name in ("pump_1", "pump_2")),
        rewards=(RewardTerm(name="squared_error", unit="m2", weight=1000),),
    )
    episode_steps, holds = 240, 3
    noise, error_unit = 0.001, "m"
    gains: ClassVar = {
        "gain_1": 177.2,
        "time_1_s": 56.53,
        "inner_gain_1": 48.56,
        "cross_1": 0.3954,
        "gain_2": 241.7,
        "time_2_s": 57.99,
        "inner_gain_2": 82.54,
        "cross_2": 0.1469,
    }
    model = pcgym_model("four_tank")

    def reset(self, scenario):
        self.begin(scenario.seed)
        pumps = self.rng.uniform(6, 8, 2)
        self.state = steady_state(self.model, [0.2, 0.2, 0.3, 0.2], pumps)
        observations, gains = self.sense(), self.gains
        self.loop_1 = Pi(gains["gain_1"], gains["time_1_s"], SAMPLE_TIME_S, pumps[1] - self.inner_loops()[0])
        self.loop_2 = Pi(gains["gain_2"], gains["time_2_s"], SAMPLE_TIME_S, pumps[0] - self.inner_loops()[1])
        return observations

    def draw_set_point(self):
        self.set_points = self.rng.uniform(0.13, 0.22), self.rng.uniform(0.16, 0.26)

    def draw_disturbance(self):
        self.delivery = self.rng.uniform(0.92, 1.08, 2)

    def derivatives(self, levels, pumps):
        return self.model([max(level, 0.0) for level in levels], pumps)  # A tank may run dry.

    def step(self, action):
        levels = runge_kutta(self.derivatives, self.state, (action * self.delivery).tolist(), SAMPLE_TIME_S)
        self.state = [max(level, 0.0) for level in levels]
        error_1, error_2 = self.set_points[0] - self.state[0], self.set_points[1] - self.state[1]
        self.record(action, error_1, error_2)
        return Step(self.sense(), [error_1**2 + error_2**2])

    def sense(self):
        self.levels = self.rng.normal(self.state, self.noise).tolist()
        return [*self.levels, *self.set_points]

    def inner_loops(self):
        return -self.gains["inner_gain_1"] * self.levels[2], -self.gains["inner_gain_2"] * self.levels[3]

    def reference(self):
        """Crosswise PIs that also weigh the other error, each over a P controller on the tank above."""
        error_1, error_2 = self.set_points[0] - self.levels[0], self.set_points[1] - self.levels[1]
        inner_1, inner_2 = self.inner_loops()
        pump_2 = self.loop_1(error_1 + self.gains["cross_1"] * error_2, *PUMP_V, inner_1)
        pump_1 = self.loop_2(error_2 + self.gains["cross_2"] * error_1, *PUMP_V, inner_2)
        return [pump_1, pump_2]
