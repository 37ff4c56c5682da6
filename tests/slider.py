"""A tiny plant for tests: push a slider to the middle. Its parameters make it misbehave."""

import os
import time
from typing import ClassVar

import numpy as np

from xilrl import Action, Observation, Plant, RewardTerm, Signature, Step

SIGNATURE = Signature(
    sample_time_s=0.1,
    observations=(Observation(name="position", unit="m", low=-2, high=2),),
    actions=(Action(name="speed", unit="m/s", low=-2, high=2),),
    rewards=(RewardTerm(name="distance", unit="m"), RewardTerm(name="failure", unit="", source="failure")),
)


class Slider(Plant):
    signature = SIGNATURE
    episode_steps = 20

    def __init__(self, fault="", episode_s=0.0, cliff=99.0):
        self.fault, self.episode_s, self.cliff = fault, episode_s, cliff

    def reset(self, scenario):
        time.sleep(self.episode_s)
        if self.fault == "raise" or (self.fault == "raise sometimes" and scenario.seed % 4 == 3):
            raise ZeroDivisionError("the model is [bold]broken")
        if self.fault == "die":
            os._exit(7)
        self.position = np.random.default_rng(scenario.seed).uniform(-1, 1)
        return [self.position]

    def step(self, action):
        if self.fault == "hiccup":
            self.fault = ""
            return Step([], [], "interrupted", "a hiccup")
        self.position += action[0] * 0.1
        ending = "failed" if abs(self.position) > self.cliff else None
        return Step([np.nan if self.fault == "nan" else self.position], [abs(self.position)], ending, "it fell off")

    def reference(self):
        return [-self.position]


class SliderRig(Slider):
    stage = "hil"
    guards: ClassVar = {"actions": {"speed": {"fallback": 0.0}}, "safety": {"allow_untrained": True}}


class SliderInInches(Slider):
    signature = SIGNATURE.replace(observations=(Observation(name="position", unit="in", low=-2, high=2),))


class SliderOnASlope(Slider):
    def step(self, action):
        return super().step(action + 1.2)


class SliderWider(Slider):
    signature = SIGNATURE.replace(
        observations=(Observation(name="position", unit="m", low=-1, high=7),),
        actions=(Action(name="speed", unit="m/s", low=-3, high=5),),
    )


class SliderWithEffort(Slider):
    signature = SIGNATURE.replace(rewards=(RewardTerm(name="effort", unit="m/s"), *SIGNATURE.rewards))

    def step(self, action):
        step = super().step(action)
        return step._replace(rewards=[abs(action[0]) + 1, *step.rewards])


class SliderWithCost(Slider):
    signature = SIGNATURE.replace(
        rewards=(*SIGNATURE.rewards, RewardTerm(name="heat", unit="m2/s2", source="square", of="speed", weight=0))
    )
