"""gym-electric-motor's synchronous motor: follow d and q currents at a fixed speed, with one sample of delay.

The magnets' flux and the DC link's voltage are not measured.
"""

import math
from typing import ClassVar

from control_task import ControlTask
from gym_electric_motor import physical_systems as gem
from pi_controller import Pi

from xilrl import Action, Derivation, Observation, RewardTerm, Signature, Step

SAMPLE_TIME_S = 1e-4
DC_LINK_V, TRIP_A = 300.0, 400.0
PHASE_V = DC_LINK_V / 2
DATA_SHEET = gem.PermanentMagnetSynchronousMotor().motor_parameter


class DcLink(gem.IdealVoltageSupply):
    voltage = DC_LINK_V

    def get_voltage(self, *_):
        return [self.voltage]


def current_error(axis):
    difference = Derivation(operation="difference", of=(f"set_point_{axis}", f"current_{axis}"))
    return Observation(name=f"error_{axis}", unit="A", low=-100, high=100, derived=difference)


class CurrentControl(ControlTask):
    signature = Signature(
        sample_time_s=SAMPLE_TIME_S,
        observations=(
            *(Observation(name=f"current_{axis}", unit="A", low=-240, high=240) for axis in "dq"),
            *(Observation(name=f"set_point_{axis}", unit="A", low=-240, high=240) for axis in "dq"),
            *(Observation(name=f"pending_{axis}", unit="V", low=-PHASE_V, high=PHASE_V) for axis in "dq"),
            Observation(name="speed", unit="rad/s", low=0, high=200),
            *(current_error(axis) for axis in "dq"),
        ),
        actions=tuple(Action(name=f"voltage_{axis}", unit="V", low=-PHASE_V, high=PHASE_V) for axis in "dq"),
        rewards=(
            RewardTerm(name="error", unit="A", weight=0.01),
            RewardTerm(name="failure", unit="", source="failure", weight=500),
        ),
    )
    episode_steps, holds = 200, 4
    noise, error_unit = 0.5, "A"
    gains: ClassVar = {
        "gain_d": 1.858,
        "time_d_s": 0.001282,
        "gain_q": 4.267,
        "time_q_s": 0.01536,
        "decoupling": 0.9329,
    }

    def reset(self, scenario):
        self.dc_link = DcLink(DC_LINK_V)
        self.begin(scenario.seed)
        self.speed, flux = self.rng.uniform(20, 200), DATA_SHEET["psi_p"] * self.rng.uniform(0.9, 1.1)
        self.drive = gem.SynchronousMotorSystem(
            control_space="dq",
            supply=self.dc_link,
            converter=gem.ContB6BridgeConverter(),
            motor=gem.PermanentMagnetSynchronousMotor(motor_parameter={"psi_p": flux}),
            load=gem.ConstantSpeedLoad(omega_fixed=self.speed),
            ode_solver=gem.EulerSolver(),
            tau=SAMPLE_TIME_S,
        )
        self.where = [self.drive.state_positions[name] for name in ("i_sd", "i_sq")]
        self.currents = (self.drive.reset() * self.drive.limits)[self.where].tolist()
        self.pending = [0.0, DATA_SHEET["p"] * self.speed * DATA_SHEET["psi_p"]]
        self.loop_d = Pi(self.gains["gain_d"], self.gains["time_d_s"], SAMPLE_TIME_S)
        self.loop_q = Pi(self.gains["gain_q"], self.gains["time_q_s"], SAMPLE_TIME_S)
        return self.sense()

    def draw_set_point(self):
        self.set_points = self.rng.uniform(-100, 0), self.rng.uniform(-100, 100)

    def draw_disturbance(self):
        self.dc_link.voltage = DC_LINK_V * self.rng.uniform(0.9, 1.1)

    def step(self, action):
        state = self.drive.simulate([voltage / PHASE_V for voltage in self.pending])
        self.currents, self.pending = (state * self.drive.limits)[self.where].tolist(), action.tolist()
        error_d, error_q = self.set_points[0] - self.currents[0], self.set_points[1] - self.currents[1]
        self.record(action, error_d, error_q)
        ending = "failed" if math.hypot(*self.currents) > TRIP_A else None
        return Step(self.sense(), [abs(error_d) + abs(error_q)], ending, "the inverter tripped on overcurrent")

    def sense(self):
        self.measured = [current + self.noise * self.rng.normal() for current in self.currents]
        return [*self.measured, *self.set_points, *self.pending, self.speed]

    def reference(self):
        """A PI for each axis, with the induced voltages fed forward."""
        (current_d, current_q), frequency = self.measured, DATA_SHEET["p"] * self.speed
        coupling = self.gains["decoupling"] * frequency
        induced_d = -coupling * DATA_SHEET["l_q"] * current_q
        induced_q = coupling * DATA_SHEET["l_d"] * current_d + frequency * DATA_SHEET["psi_p"]
        return [
            self.loop_d(self.set_points[0] - current_d, -PHASE_V, PHASE_V, induced_d),
            self.loop_q(self.set_points[1] - current_q, -PHASE_V, PHASE_V, induced_q),
        ]
