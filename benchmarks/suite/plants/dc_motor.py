"""gym-electric-motor's permanently excited DC motor behind a smoothing choke: hold a speed within a current limit.

The load torque is not measured.
"""

from typing import ClassVar

from control_task import ControlTask
from gym_electric_motor import physical_systems as gem
from pi_controller import Pi

from xilrl import Action, Observation, RewardTerm, Signature, Step

SAMPLE_TIME_S = 1e-3
SUPPLY_V, CHOKE_H = 60.0, 2e-3
LIMIT_A, TRIP_A = 150.0, 210.0
DATA_SHEET = gem.DcPermanentlyExcitedMotor().motor_parameter


class Brake(gem.PolynomialStaticLoad):
    torque = 0.0

    def mechanical_ode(self, t, mechanical_state, torque):
        return super().mechanical_ode(t, mechanical_state, torque - self.torque)


class SpeedControl(ControlTask):
    signature = Signature(
        sample_time_s=SAMPLE_TIME_S,
        observations=(
            Observation(name="speed", unit="rad/s", low=50, high=200),
            Observation(name="current", unit="A", low=-TRIP_A, high=TRIP_A),
            Observation(name="set_point", unit="rad/s", low=50, high=200),
        ),
        actions=(Action(name="voltage", unit="V", low=-SUPPLY_V, high=SUPPLY_V),),
        rewards=(
            RewardTerm(name="error", unit="rad/s", weight=0.05),
            RewardTerm(name="overcurrent", unit="A", weight=0.05),
            RewardTerm(name="failure", unit="", source="failure", weight=500),
        ),
    )
    episode_steps, holds = 390, 3
    noise, error_unit = 0.1, "rad/s"
    gains: ClassVar = {
        "speed_gain": 34.41,
        "speed_time_s": 0.01651,
        "current_gain": 1.576,
        "current_time_s": 0.02912,
        "largest_demand_a": 149.7,
    }

    def reset(self, scenario):
        self.begin(scenario.seed)
        self.brake = Brake(load_initializer={"states": {"omega": self.rng.uniform(100, 150)}})
        self.drive = gem.DcMotorSystem(
            supply=gem.IdealVoltageSupply(SUPPLY_V),
            converter=gem.ContFourQuadrantConverter(),
            motor=gem.DcPermanentlyExcitedMotor(motor_parameter={"l_a": DATA_SHEET["l_a"] + CHOKE_H}),
            load=self.brake,
            ode_solver=gem.EulerSolver(),
            tau=SAMPLE_TIME_S,
        )
        self.where = [self.drive.state_positions[name] for name in ("omega", "i")]
        self.speed_loop = Pi(self.gains["speed_gain"], self.gains["speed_time_s"], SAMPLE_TIME_S)
        self.current_loop = Pi(self.gains["current_gain"], self.gains["current_time_s"], SAMPLE_TIME_S)
        return self.sense(*(self.drive.reset() * self.drive.limits)[self.where].tolist())

    def draw_set_point(self):
        self.set_point = self.rng.uniform(100, 150)

    def draw_disturbance(self):
        self.load_nm = self.rng.uniform(0, 8)

    def step(self, action):
        self.brake.torque = self.load_nm
        speed, current = (self.drive.simulate(action / SUPPLY_V) * self.drive.limits)[self.where].tolist()
        error = self.set_point - speed
        self.record(action, error)
        ending = "failed" if abs(current) > TRIP_A else None
        costs = [abs(error), max(abs(current) - LIMIT_A, 0)]
        return Step(self.sense(speed, current), costs, ending, "the converter tripped on overcurrent")

    def sense(self, speed, current):
        self.speed, self.current = speed + self.noise * self.rng.normal(), current + 0.5 * self.rng.normal()
        return [self.speed, self.current, self.set_point]

    def reference(self):
        """A cascade: a PI on the speed demands a limited current from a PI that has the back EMF fed forward."""
        largest = self.gains["largest_demand_a"]
        demand = self.speed_loop(self.set_point - self.speed, -largest, largest)
        return [self.current_loop(demand - self.current, -SUPPLY_V, SUPPLY_V, DATA_SHEET["psi_e"] * self.speed)]
