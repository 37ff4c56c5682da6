"""The pendulum as a rig: heavier than its model, and with actions that arrive a step late."""

import os
from typing import ClassVar

import numpy as np

from xilrl.plants.gym import Pendulum


class PendulumRig(Pendulum):
    stage = "hil"
    # Each trial has a pendulum of its own, and rigs of one name would share a lock.
    guards: ClassVar = {"name": f"pendulum-{os.getpid()}", "actions": {"action_0": {"fallback": 0.0}}}

    def __init__(self):
        super().__init__()
        self._environment.unwrapped.m = 1.5

    def reset(self, scenario):
        self._on_its_way = np.zeros(1)
        return super().reset(scenario)

    def step(self, action):
        arrived, self._on_its_way = self._on_its_way, action
        return super().step(arrived)
