"""A heated room whose plant reports no reward term. One has a valve under PI control, and one a stepped heater too."""

import numpy as np

from xilrl import Action, Derivation, Observation, Plant, RewardTerm, Signature, Step

VALVE = Action(name="valve", unit="%", low=0, high=100)
STAGE = Action(name="stage", unit="", low=0, high=3, discrete=True)


def derived(name, low, high, operation, *of, added=False, **keys):
    rule = Derivation(operation=operation, of=of, **keys)
    return Observation(name=name, unit="", low=low, high=high, derived=rule, added=added)


def with_memory(signature):
    """As training adds it."""
    added = [derived(f"last {a.name}", a.low, a.high, "previous", a.name, added=True) for a in signature.actions]
    added += [
        derived("smooth", -5, 5, "low_pass", "error", time_constant_s=3.0, added=True),
        derived("sum", -20, 20, "integral", "error", "valve", limit=20, added=True),
    ]
    return signature.replace(observations=[*signature.observations, *added])


class Room(Plant):
    signature = Signature(
        sample_time_s=1.0,
        observations=(
            Observation(name="temperature", unit="degC", low=10, high=30),
            Observation(name="set_point", unit="degC", low=10, high=30),
            derived("error", -5, 5, "difference", "set_point", "temperature"),
        ),
        actions=(VALVE,),
        rewards=(RewardTerm(name="error", unit="K", source="magnitude", of="error"),),
    )
    episode_steps = 40

    def reset(self, scenario):
        self.set_point, self.temperature = np.random.default_rng(scenario.seed).uniform(17, 23, 2)
        self.integral, self.asked = 50.0, 0
        return [self.temperature, self.set_point]

    def step(self, action):
        self.temperature += 0.1 * (10 + self.heat(action) - self.temperature)
        return Step([self.temperature, self.set_point], [])

    def heat(self, action):
        return 0.2 * action[0]

    def reference(self):
        error, self.asked = self.set_point - self.temperature, self.asked + 1
        self.integral = np.clip(self.integral + 0.2 * error, 0, 100)
        return [np.clip(self.integral + 3 * error, 0, 100)]


class SteppedRoom(Room):
    signature = Room.signature.replace(
        observations=(*Room.signature.observations, derived("before", 0, 3, "previous", "stage")),
        actions=(VALVE, STAGE.replace(rate_limit=1.5)),
    )

    def readback(self):
        return [50.0, 1.3]

    def heat(self, action):
        if action[1] not in (0, 1, 2, 3):
            raise ValueError(f"there is no stage {action[1]}")
        return 0.02 * action[0] + 6 * action[1]

    def reference(self):
        return [50.0, np.clip(1.5 + self.set_point - self.temperature, 0, 3)]
