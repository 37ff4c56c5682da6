"""The slider, and the little that a rig's owner adds around a wrapped RL block."""

import re

import numpy as np
import tomli_w

from tests.slider import Slider
from xilrl import Scenario


class SliderModel:
    """`tick(inputs)` is the block's, and gives its outputs by name. The slider moves in every second one."""

    def __init__(self, tick):
        self._tick, self._plant, self.applied = tick, Slider(), []
        (position,) = self._plant.reset(Scenario())
        self._inputs = {"position": position, "distance_term": 0.0, "speed_present": 0.0, "reset_ready": 0}
        self._ticks, self.trouble_code = 0, 0

    def advance(self):
        inputs, self._ticks = self._inputs, self._ticks + 1
        outputs = self._tick(inputs | {"trouble_code": self.trouble_code, "task_done": 0})
        if self._ticks % 2:
            return
        if outputs["reset_request_out"] != inputs["reset_ready"]:
            (inputs["position"],) = self._plant.reset(Scenario(seed=int(outputs["reset_seed_out"])))
            inputs |= {"reset_ready": outputs["reset_request_out"], "speed_present": 0.0}
        elif outputs["running"]:
            self.applied += [outputs["speed_command"]] * int(outputs["in_charge"])
            speed = outputs["speed_command"] if outputs["in_charge"] else self._plant.reference()[0]
            step = self._plant.step(np.array([speed]))
            inputs |= {"position": step.observations[0], "distance_term": step.rewards[0], "speed_present": speed}


def fill_in(path, **answers):
    """What the owner does to a drafted rig file."""
    answers |= {"response": "position", "fallback": 0.0}
    text = re.sub(r"# TODO (\w+) =.*", lambda line: tomli_w.dumps({line[1]: answers[line[1]]}), path.read_text())
    path.write_text(text)
    return path
