"""gemseo-fmu's Mass_Damper, an OpenModelica FMU: position a sprung mass against a load that nobody measures."""

import sys
from importlib.metadata import distribution
from tempfile import TemporaryDirectory
from typing import ClassVar

import fmpy
from control_task import ControlTask
from pi_controller import Pi

from xilrl import Action, Observation, RewardTerm, Signature, Step

SAMPLE_TIME_S = 0.05
SUBSTEPS = 10  # This FMU takes one Euler step for each call.
FORCE_N, SPRING_N_M = 20.0, 10.0
FMU = f"gemseo_fmu/problems/fmu_files/{'win32' if sys.platform == 'win32' else 'linux'}/Mass_Damper.fmu"


class Positioner(ControlTask):
    signature = Signature(
        sample_time_s=SAMPLE_TIME_S,
        observations=(
            Observation(name="position", unit="m", low=-2, high=2),
            Observation(name="velocity", unit="m/s", low=-5, high=5),
            Observation(name="target", unit="m", low=-1, high=1),
        ),
        actions=(Action(name="force", unit="N", low=-FORCE_N, high=FORCE_N),),
        rewards=(RewardTerm(name="error", unit="m"), RewardTerm(name="coil_heat", unit="N2", weight=0.0002)),
    )
    episode_steps, holds = 160, 4
    noise, error_unit = 0.002, "m"
    gains: ClassVar = {"gain": 184.7, "time_s": 0.5102, "derivative_gain": 18.47, "feed_forward": 3.23}

    def __init__(self, **gains):
        super().__init__(**gains)
        self.folder = TemporaryDirectory()
        fmpy.extract(str(distribution("gemseo-fmu").locate_file(FMU)), self.folder.name)
        description = fmpy.read_model_description(self.folder.name)
        self.variables = {variable.name: variable.valueReference for variable in description.modelVariables}
        self.fmu = fmpy.instantiate_fmu(self.folder.name, description, "CoSimulation")

    def reset(self, scenario):
        self.begin(scenario.seed)
        self.fmu.reset()
        # With this length the spring is relaxed at position 0.
        self.write({"spring.c": SPRING_N_M, "spring.s_rel0": 0.5, "damper.d": self.rng.uniform(2, 4)})
        self.fmu.setupExperiment(startTime=0.0)
        self.fmu.enterInitializationMode()
        self.fmu.exitInitializationMode()
        self.time_s, self.loop = 0.0, Pi(self.gains["gain"], self.gains["time_s"], SAMPLE_TIME_S)
        return self.sense(*self.read("y", "mass.v"))

    def draw_set_point(self):
        self.target = self.rng.uniform(-1, 1)

    def draw_disturbance(self):
        self.load = self.rng.uniform(-4, 4)

    def step(self, action):
        self.write({"f": action[0] + self.load})
        for _ in range(SUBSTEPS):
            self.fmu.doStep(self.time_s, SAMPLE_TIME_S / SUBSTEPS)
            self.time_s += SAMPLE_TIME_S / SUBSTEPS
        position, velocity = self.read("y", "mass.v")
        error = self.target - position
        self.record(action, error)
        return Step(self.sense(position, velocity), [abs(error), action[0] ** 2])

    def write(self, values):
        self.fmu.setReal([self.variables[name] for name in values], list(values.values()))

    def read(self, *names):
        return self.fmu.getReal([self.variables[name] for name in names])

    def sense(self, position, velocity):
        self.position = position + self.noise * self.rng.normal()
        self.velocity = velocity + 0.02 * self.rng.normal()
        return [self.position, self.velocity, self.target]

    def reference(self):
        """A PID with the derivative on the measurement, and the spring's force fed forward."""
        others = self.gains["feed_forward"] * self.target - self.gains["derivative_gain"] * self.velocity
        return [self.loop(self.target - self.position, -FORCE_N, FORCE_N, others)]

    def close(self):
        self.fmu.freeInstance()
        self.folder.cleanup()
