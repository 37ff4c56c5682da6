"""A first-order lag under a PI controller, whose margins follow from its frequency response."""

import numpy as np

from xilrl import Action, Derivation, Observation, Plant, RewardTerm, Signature, Step
from xilrl.protocol.policy import Layer, Policy

LAG_STEPS, MIDDLE_K = 5.0, 298.0


class Jacket(Plant):
    """Its action lies far from zero. With `wave`, the set point is a sine of that period."""

    episode_steps = 300
    signature = Signature(
        sample_time_s=0.5,
        observations=[Observation(name=name, unit="K", low=-5, high=5) for name in ("level", "wanted")],
        actions=[Action(name="jacket", unit="K", low=MIDDLE_K - 5, high=MIDDLE_K + 5)],
        rewards=[RewardTerm(name="error", unit="K")],
    )

    def __init__(self, gain=2.0, load=0.0, wave=None, trip=None):
        self.gain, self.load, self.wave, self.trip = gain, load, wave, trip

    def reset(self, scenario):
        self.rng = np.random.default_rng(scenario.seed)
        self.level, self.integral, self.steps = 0.0, 0.0, 0
        return self.sense()

    def sense(self):
        if self.wave:
            self.wanted = np.sin(2 * np.pi * self.steps / self.wave)
        elif self.steps % 100 == 0:
            self.wanted = self.rng.uniform(-1, 1)
        self.measured = self.level + 0.002 * self.rng.normal()
        return [self.measured, self.wanted]

    def step(self, action):
        self.level += (action[0] - MIDDLE_K + self.load - self.level) / LAG_STEPS
        self.steps += 1
        error, tripped = abs(self.wanted - self.level), self.trip and abs(self.level) > self.trip
        return Step(self.sense(), [error], "failed" if tripped else None, "it tripped")

    def reference(self):
        error = self.wanted - self.measured
        self.integral = min(max(self.integral + self.gain * error / LAG_STEPS, -5), 5)
        return [MIDDLE_K + self.integral + self.gain * error]


class Believing(Jacket):
    """Its cost is taken of what the controller observes."""

    signature = Jacket.signature.replace(
        observations=[
            *Jacket.signature.observations,
            Observation(name="off", unit="K", derived=Derivation(operation="difference", of=("wanted", "level"))),
        ],
        rewards=[
            RewardTerm(name="error", unit="K", weight=0),
            RewardTerm(name="off", unit="K", source="magnitude", of="off"),
        ],
    )


class Bare(Jacket):
    has_reference = False


class Hardware(Jacket):
    stage = "hil"

    def __init__(self):
        raise AssertionError("the hardware was touched")


def proportional(gain, signature=Jacket.signature):
    """An agent that feeds the set point forward, and the error back with this gain."""
    weight = np.zeros((2, len(signature.observations)))
    weight[0, :2] = -gain, gain + 1
    return Policy(signature=signature, layers=[Layer(weight=weight, bias=np.zeros(2))], activation="tanh")


def analytic_margins(gain):
    """The dead time in steps, and the factor on the gain, at which the PI's loop turns unstable."""
    z = np.exp(1j * (frequency := np.linspace(1e-3, np.pi, 10_000)))
    loop = gain * (1 + z / (z - 1) / LAG_STEPS) / (LAG_STEPS * (z - 1) + 1)
    crossover = np.argmin(abs(abs(loop) - 1))
    return (np.pi + np.angle(loop[crossover])) / frequency[crossover], 1 / abs(loop[-1])
