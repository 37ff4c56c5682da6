import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Text, Tuple, flatten
from gymnasium.utils.env_checker import check_env

import xilrl
from tests.samples import job, random_policy
from xilrl import XilrlError
from xilrl.minion.rollout import run_job
from xilrl.plants.catalogue import find_plant
from xilrl.protocol.job import Scenario

ONE = Box(-1, 1)
NESTED = Dict(
    arm=Dict(angle=ONE, joints=Box(-np.inf, np.inf, (2,))),
    mode=Discrete(2, start=-1),
    pair=Tuple((MultiBinary(2), MultiDiscrete([2, 3], start=[0, 5]))),
)
MIXED = Dict(
    drive=Tuple((Discrete(3, start=-1), Box(0, 2, (2,)))),
    lamps=MultiBinary((1, 2)),
    mode=MultiDiscrete([2, 4], start=[1, -2]),
    notch=Box(-2, 3, dtype=np.int32),
    steps=Box(0, 1000, (), np.int64),
)


class Sampler(gymnasium.Env):
    """Observes samples of its space, and keeps them with the actions that it was given."""

    def __init__(self, observations=ONE, actions=ONE):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        Sampler.seen, Sampler.given = [self.observation_space.sample()], []
        return self.seen[-1], {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.given.append(action)
        self.seen.append(self.observation_space.sample())
        return self.seen[-1], 0.0, False, False, {}


gymnasium.register("Sampler-v0", Sampler, max_episode_steps=200, disable_env_checker=True)
gymnasium.register("SamplerMixed-v0", Sampler, max_episode_steps=9, kwargs={"observations": NESTED, "actions": MIXED})
gymnasium.register("SamplerMulti-v0", Sampler, max_episode_steps=9, kwargs={"actions": MIXED["mode"]})


def plant_with(**spaces):
    return find_plant("gym:Sampler-v0")(spaces)


def explored(plant):
    return run_job(plant, job(random_policy(plant.signature), 200, purpose="train"))


@pytest.mark.parametrize(
    ("space", "names"),
    [
        (ONE, "observation_0"),
        (Tuple((ONE, Box(0, 1, (2,)))), "observation_0 observation_1_0 observation_1_1"),
        (Discrete(2, start=4), "observation_0_is_4 observation_0_is_5"),
        (Dict(a=Dict(b=ONE), a_b=ONE), "a_b observation_a_b"),
        (
            NESTED,
            "arm_angle arm_joints_0 arm_joints_1 mode_is_-1 mode_is_0 pair_0_0 pair_0_1 "
            "pair_1_0_is_0 pair_1_0_is_1 pair_1_1_is_5 pair_1_1_is_6 pair_1_1_is_7",
        ),
    ],
)
def test_observations_are_named_by_their_keys_and_flattened_as_gymnasium_does(space, names):
    plant = plant_with(observations=space)
    assert [signal.name for signal in plant.signature.observations] == names.split()
    episode = explored(plant)
    np.testing.assert_array_equal(episode.observations, [flatten(space, seen) for seen in Sampler.seen])


def test_mixed_actions_keep_their_ranges_and_reach_their_places():
    plant = plant_with(observations=Dict(notch=ONE), actions=MIXED)
    assert [(a.name, a.low, a.high, a.discrete) for a in plant.signature.actions] == [
        ("drive_0", -1, 1, True),
        ("drive_1_0", 0, 2, False),
        ("drive_1_1", 0, 2, False),
        ("lamps_0", 0, 1, True),
        ("lamps_1", 0, 1, True),
        ("mode_0", 1, 2, True),
        ("mode_1", -2, 1, True),
        ("action_notch", -2, 3, True),
        ("steps", 0, 1000, False),
    ]
    plant.reset(Scenario())
    plant.step(np.array([-1, 0.5, 1.5, 0, 1, 2, -2, 3, 499.7]))
    wanted = {"drive": (-1, [0.5, 1.5]), "lamps": [[0, 1]], "mode": [2, -2], "notch": [3], "steps": 500}
    np.testing.assert_equal(Sampler.given, [wanted])
    assert explored(plant).steps == 200


def test_a_discrete_action_takes_every_value_from_its_start():
    explored(plant_with(actions=Discrete(3, start=5)))
    assert set(Sampler.given) == {5, 6, 7}


@pytest.mark.parametrize(
    ("spaces", "complaint"),
    [
        ({"observations": Text(5)}, "gym:Sampler-v0: its observation space is a Text"),
        ({"observations": Dict(a=Dict(b=Sequence(ONE)))}, "observation 'a_b' is a Sequence"),
        ({"observations": Discrete(10**12)}, "has 1000000000000 observations"),
        ({"actions": Tuple((ONE, Text(5)))}, "action 'action_1' is a Text"),
        ({"actions": Dict()}, "has 0 actions"),
        ({"actions": Dict(gear=Discrete(1))}, "'gear' has 0 to 0"),
        ({"actions": Dict(gear=Discrete(257))}, "'gear' has 257 values"),
    ],
)
def test_other_spaces_are_refused_by_name(spaces, complaint):
    with pytest.raises(XilrlError, match=complaint):
        plant_with(**spaces)


@pytest.mark.parametrize("observation", [{"mode": 2}, {"mode": [0, 1]}, {"mood": 0}, None])
def test_an_observation_that_does_not_fit_its_space_is_named(observation, monkeypatch):
    plant = plant_with(observations=Dict(mode=Discrete(2)))
    monkeypatch.setattr(Sampler, "reset", lambda *_, **__: (observation, {}))
    with pytest.raises(XilrlError, match="no 'mode' that fits"):
        plant.reset(Scenario())


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize(
    ("name", "space", "action", "given"),
    [
        ("CartPole-v1", Discrete(2), None, None),
        ("SamplerMulti-v0", MultiDiscrete([2, 4]), [1, 1], [2, -1]),
        ("SamplerMixed-v0", Box(-1, 1, (9,)), [0.4, *[1] * 8], (0, [2, 2])),
    ],
)
def test_make_env_offers_discrete_spaces_that_pass_gymnasiums_checker(name, space, action, given):
    environment = xilrl.make_env(f"gym:{name}")
    assert environment.action_space == space
    check_env(environment, skip_render_check=True)
    if action:
        environment.reset()
        environment.step(np.array(action))
        np.testing.assert_equal(Sampler.given[0]["drive"] if isinstance(space, Box) else Sampler.given[0], given)
