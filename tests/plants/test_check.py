import itertools

import pytest

import xilrl
from tests.samples import slider_config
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


def test_the_check_ends_with_the_episode():
    class Profiled(Slider):
        def reset(self, scenario):
            self.profile = iter(range(self.episode_steps))
            return super().reset(scenario)

        def step(self, action):
            next(self.profile)
            return super().step(action)

    assert check_plant(Profiled()) == []


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("episode_steps = 300 / 2", "`episode_steps` must be an int"),
        ("stage = 'HIL'", "`stage` must be"),
        ("signature = None", "needs an attribute `signature`"),
        ("def close(self): self.position", "may come before any reset"),
    ],
)
def test_a_mistake_in_the_class_is_explained(tmp_path, line, complaint):
    (tmp_path / "mine.py").write_text(f"from tests.slider import Slider\nclass Mine(Slider):\n    {line}\n")
    with pytest.raises(xilrl.XilrlError, match=complaint):
        xilrl.check("pendulum", overrides={"plant.name": tmp_path / "mine.py"})


def test_the_ends_of_the_ranges_are_driven_and_the_required_figures_looked_up(tmp_path):
    (problem,) = xilrl.check(slider_config(tmp_path, vary={"plant": {"fault": ["", "nan"]}}))
    assert problem.startswith("with the last value of each range in [vary]")
    with pytest.raises(xilrl.XilrlError, match="did you mean 'distance'"):
        xilrl.check(slider_config(tmp_path, require=["distanse <= 1"]))
