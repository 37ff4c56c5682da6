import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import xilrl
from tests.samples import constant_policy, job, random_policy
from tests.slider import SIGNATURE, Slider
from xilrl import Plant, RewardTerm, Scenario, Step, XilrlError
from xilrl.minion.environment import PlantEnvironment
from xilrl.minion.rollout import run_job
from xilrl.plants.cycles.library import load_cycle
from xilrl.plants.egr.plant import EgrPlant
from xilrl.policies.inputs import network_inputs

ROAD = load_cycle("udds").segment(0, 60)


class EgrInPython(Plant):
    signature = EgrPlant.signature

    def __init__(self):
        self.inner = EgrPlant()

    def reset(self, scenario):
        return self.inner.reset(scenario)

    def step(self, action):
        return self.inner.step(action)

    def reference(self):
        return self.inner.reference()


@pytest.mark.parametrize("policy", [None, random_policy(EgrPlant.signature)], ids=["reference", "policy"])
def test_the_compiled_and_the_interpreted_loop_give_the_same_episode(policy):
    task = job(policy, 300, purpose="train", seed=3, drive=ROAD)
    compiled, interpreted = run_job(EgrPlant(), task), run_job(EgrInPython(), task)
    for table in ("observations", "distribution", "sampled", "applied", "terms"):
        np.testing.assert_array_equal(getattr(compiled, table), getattr(interpreted, table))


class SlowSlider(Slider):
    signature = SIGNATURE.replace(actions=(SIGNATURE.actions[0].replace(rate_limit=1),))

    def reference(self):
        self.asked += 1
        return [1.5]

    def reset(self, scenario):
        self.asked = 0
        return super().reset(scenario)


@pytest.mark.parametrize(
    ("members", "start"), [({}, 1.5), ({"readback": lambda _: [-1.0]}, -1), ({"reference": Plant.reference}, 0)]
)
def test_rate_limits_start_from_the_readback_or_else_the_reference_or_else_the_fallback(members, start):
    plant = type("Plant", (SlowSlider,), members)()
    assert run_job(plant, job(constant_policy(plant.signature, 9.0))).applied[0] == pytest.approx(start + 0.1)
    environment = PlantEnvironment(plant, {}, [], 20)
    before = 2 * environment.reset(seed=0)[0][0]
    assert 2 * environment.step(np.ones(1))[0][0] - before == pytest.approx(0.1 * (start + 0.1), abs=1e-6)


def test_the_reference_starts_without_a_handicap_and_is_asked_once_in_a_step():
    plant = SlowSlider()
    assert run_job(plant, job(None, 5)).applied[:, 0].tolist() == [1.5] * 5
    assert plant.asked == 6


def test_only_training_explores():
    policy = constant_policy(SIGNATURE, 0.5, log_std=np.log(0.2))
    assert (run_job(Slider(), job(policy)).sampled == 0.5).all()
    sampled = run_job(Slider(cliff=1e9), job(policy, 5000, purpose="train")).sampled
    assert (sampled.mean(), sampled.std()) == pytest.approx((0.5, 0.2), abs=0.01)


def test_the_safety_term_is_the_size_of_the_correction():
    episode = run_job(EgrPlant(), job(constant_policy(EgrPlant.signature, 0.5), 50, drive=ROAD))
    assert episode.terms[:, 3] == pytest.approx(50 * np.tanh(0.5) - episode.applied[:, 0])
    assert episode.terms[-1, 3] > 20


def test_an_interrupted_step_is_discarded_without_penalty():
    class Flaky(Slider):
        def step(self, action):
            return Step([], [], "interrupted", "bus silent") if self.position > 1.5 else super().step(action)

    episode = run_job(Flaky(), job(constant_policy(SIGNATURE, 9.0)))
    assert (episode.ending, episode.cause, episode.complete) == ("interrupted", "bus silent", False)
    assert 1.5 < episode.observations[-1, 0] < 1.7
    assert not episode.terms[:, 1].any()


def test_a_value_that_is_not_finite_is_named():
    with pytest.raises(XilrlError, match="observation 'position' is nan"):
        run_job(Slider(fault="nan"), job(random_policy()))


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("preset", ["egr", "hev", "own-plant"])
def test_plants_pass_gymnasiums_checker(preset):
    check_env(xilrl.make_env(preset), skip_render_check=True)


def test_the_gymnasium_environment_is_the_task_that_minions_run():
    episode = run_job(EgrPlant(), job(random_policy(EgrPlant.signature), 300, purpose="train", drive=ROAD))
    environment = xilrl.make_env("egr", overrides={"reward.nox": 0.38})
    first, _ = environment.reset(options={"scenario": Scenario(purpose="train", drive=ROAD)})
    observations, rewards, terminated, truncated, _ = zip(*map(environment.step, np.tanh(episode.sampled)), strict=True)
    np.testing.assert_allclose([first, *observations], network_inputs(EgrPlant.signature, episode), atol=1e-5)
    np.testing.assert_allclose(rewards, episode.terms @ EgrPlant.signature.reward_factors({"nox": 0.38}), atol=1e-9)
    assert (any(terminated), truncated.index(True)) == (False, 299)


def test_the_environment_weighs_corrections_and_failures_wherever_they_stand_and_keeps_to_a_span():
    plant, weights = Slider(cliff=1.5), {"failure": 7.0, "correction": 3.0}
    distance, failure = plant.signature.rewards
    plant.signature = plant.signature.replace(
        actions=[plant.signature.actions[0].replace(span=(-1, 5))],
        rewards=[failure, distance, RewardTerm(name="correction", unit="m/s", source="correction")],
    )
    environment = PlantEnvironment(plant, weights, [], 20)
    environment.reset()
    plant.position = 1.2
    # The share 0.5 asks for 3.5 m/s, of which the range leaves 2.
    steps = [environment.step(np.array([0.5]))[1:3] for _ in range(2)]
    assert steps == [(pytest.approx(-1.4 - 3 * 1.5), False), (pytest.approx(-1.6 - 3 * 1.5 - 7), True)]


@pytest.mark.parametrize(("metrics", "kept"), [(lambda: {"a": 1, "b": np.nan}, {"a": 1}), (lambda: 1 / 0, {})])
def test_a_fault_in_the_metrics_does_not_cost_the_episode(metrics, kept):
    plant = Slider()
    plant.metrics = metrics
    assert run_job(plant, job(None)).metrics == kept
