import itertools

import pytest

import xilrl
from tests.slider import Slider, SliderRig
from xilrl import Step, check_plant


@pytest.mark.parametrize("preset", ["egr", "pendulum", "own-plant"])
def test_our_own_plants_have_no_problems(preset):
    assert xilrl.check(preset) == []


def test_every_problem_is_listed_at_once():
    class Sloppy(Slider):
        resets = itertools.count()

        def reset(self, scenario):
            return [500 + next(self.resets)]

        def step(self, action):
            return Step([float("nan")], [1, 2], "done")

        def reference(self):
            return {"speed": 1}

        def metrics(self):
            return {"energy": 1 / 0}

    problems = "\n".join(check_plant(Sloppy()))
    for expected in (
        "the observation 'position' is nan",
        "one number for each reward term (distance)",
        "the ending is 'done'",
        "reference: expected a list",
        "metrics raised ZeroDivisionError",
        "two different episodes",
        "'position' reached 500",
    ):
        assert expected in problems


def test_hardware_is_never_driven():
    assert "hardware" in check_plant(SliderRig(fault="die"))[0]
