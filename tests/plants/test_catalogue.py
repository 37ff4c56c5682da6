import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

from tests.samples import ROOT, SLIDER, job, random_policy
from xilrl import XilrlError
from xilrl.minion.rollout import run_job
from xilrl.plants.catalogue import find_plant


class Echo(gymnasium.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        return np.zeros((2, 2)), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return np.tile(action, 2), 1.5, True, False, {}


gymnasium.register("Echo-v0", Echo, max_episode_steps=7, disable_env_checker=True)
SQUARE = Box(np.array([[0, -np.inf], [-3e38, 0]]), np.array([[1, np.inf], [3e38, 4]]), dtype=np.float64)


@pytest.mark.parametrize(
    ("name", "parameters", "complaint"),
    [
        ("egrr", {}, "did you mean 'egr'"),
        ("egr", {"engine": {"displacement": 2.0}}, "engine: unknown key 'displacement': did you mean 'displacement_l'"),
        ("egr", {"ambient": {"pressure_kpa": 1.013}}, "ambient.pressure_kpa: .* 60"),
        ("missing.py", {}, "no plant file"),
        (str(ROOT / "tests" / "slider.py"), {}, "defines 7 subclasses"),
        (SLIDER + "s", {}, "did you mean 'Slider'"),
        (SLIDER, {"colour": 1}, "unexpected keyword argument 'colour'"),
        ("model.fmu", {}, "TOML file"),
        ("gym:Pendulm-v1", {}, "Did you mean: `Pendulum`"),
        ("gym:Echo-v0", {"observations": SQUARE, "actions": Box(0, np.inf)}, "finite range"),
    ],
)
def test_a_plant_that_cannot_be_had_is_explained(name, parameters, complaint):
    with pytest.raises(XilrlError, match=complaint):
        find_plant(name)(parameters)


def test_an_error_in_the_users_file_shows_their_line_and_none_of_ours(tmp_path):
    (tmp_path / "mine.py").write_text("x = 1\ny = x / 0\n")
    with pytest.raises(XilrlError, match=r'(?s)mine.py", line 2.*ZeroDivisionError') as caught:
        find_plant(str(tmp_path / "mine.py"))
    assert "catalogue.py" not in str(caught.value)


def test_an_installed_package_can_offer_a_plant(tmp_path, monkeypatch):
    (info := tmp_path / "rigs-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: rigs\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[xilrl.plants]\nbench = tests.slider:SliderRig\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert find_plant("bench").stage == "hil"
    assert find_plant("bench")({"cliff": 3}).cliff == 3


def test_a_gym_task_may_have_several_actions_unbounded_observations_and_a_normal_end():
    plant = find_plant("gym:Echo-v0")({"observations": SQUARE, "actions": Box(np.float32([0, -5]), np.float32([1, 5]))})
    assert [(signal.low, signal.high) for signal in plant.signature.observations] == [
        (0, 1),
        *[(None, None)] * 2,
        (0, 4),
    ]
    assert plant.episode_steps == 7
    episode = run_job(plant, job(random_policy(plant.signature)))
    assert (episode.ending, episode.complete, episode.terms.tolist()) == ("terminated", True, [[1.5]])
    np.testing.assert_allclose(episode.observations[1], np.tile(episode.applied[0], 2), rtol=1e-6)
