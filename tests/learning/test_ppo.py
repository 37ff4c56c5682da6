import numpy as np
import pytest
import ray
import torch
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch

from tests.samples import job, slider_episode
from tests.slider import SIGNATURE, Slider
from xilrl.config.loading import load_config
from xilrl.learning.advantages import leave_one_out, value_targets
from xilrl.learning.batch import Batch
from xilrl.learning.fused import Adam
from xilrl.learning.ppo import PpoLearner, rllib_config
from xilrl.learning.rewards import weighted_rewards
from xilrl.learning.rllib import build_seeded
from xilrl.minion.rollout import run_job
from xilrl.plants.cycles.library import load_cycle
from xilrl.plants.egr.plant import EgrPlant


def batch_of(episodes):
    return Batch(episodes, [None] * len(episodes))


def egr_learner(**overrides):
    """A learner with weights far from their initial ones, and an episode in which the launch limit acts."""
    config = load_config("egr-paper-ppo", {f"algorithm.{key}": value for key, value in overrides.items()})
    learner = PpoLearner(config, EgrPlant.signature)
    state = learner.state()
    state["parameters"] += np.random.default_rng(0).normal(0, 0.15, len(state["parameters"])).astype(np.float32)
    learner.restore(state)
    learner.module.pi.net.mlp[0].bias.data[0] += 0.6  # Towards an open valve.
    learner.rllib.adam = Adam.start(learner.rllib.flattened.vector())
    episode = run_job(EgrPlant(), job(learner.policy(), 1024, purpose="train", drive=load_cycle("udds")))
    assert (episode.terms[:, 3] > 0).sum() > 10
    return config, learner, episode


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_the_minions_distribution_is_rllibs_so_the_first_ratio_is_one(activation):
    _, learner, episode = egr_learner(activation=activation)
    columns = learner.columns(batch_of([episode]))
    inputs = learner.module.forward_exploration(columns)["action_dist_inputs"].detach()
    np.testing.assert_allclose(inputs, episode.distribution, atol=1e-5, rtol=0)
    log_probability = learner.module.get_train_action_dist_cls().from_logits(inputs).logp(columns["actions"])
    np.testing.assert_allclose((log_probability - columns["action_logp"]).exp(), 1, atol=1e-5, rtol=0)
    assert not ray.is_initialized()


@pytest.mark.parametrize("compiled", [False, True])
def test_the_fused_update_is_stock_rllibs(compiled):
    config, learner, episode = egr_learner(lr=1e-3, entropy_coeff=0.01, compile=compiled)
    stock = rllib_config(config.algorithm).learners(learner_class=PPOTorchLearner)
    stock = build_seeded(stock, EgrPlant.signature, 0)
    stock.module["default_policy"].load_state_dict(learner.module.state_dict())
    columns = learner.columns(batch_of([episode]))
    before = learner.state()["parameters"]
    for kl_coeff, minibatches in zip((0.2, 3.0), torch.randperm(1024).repeat(4).view(2, 8, 256), strict=True):
        learner.rllib.kl_coeff.data.fill_(kl_coeff)
        learner.rllib.fit(columns, minibatches, torch.tensor(1e-3))
        for rows in minibatches:
            stock.curr_kl_coeffs_per_module["default_policy"].data.fill_(kl_coeff)
            minibatch = SampleBatch({name: column[rows] for name, column in columns.items()})
            stock.update(batch=MultiAgentBatch({"default_policy": minibatch}, 256))
    expected = torch.nn.utils.parameters_to_vector(stock.module["default_policy"].parameters()).detach().numpy()
    assert np.abs(expected - before).max() > 0.01
    np.testing.assert_allclose(learner.state()["parameters"], expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_a_gradient_that_is_not_finite_changes_nothing(bad):
    adam = Adam.start(torch.ones(2))
    np.testing.assert_equal([t.numpy() for t in adam.descend(torch.tensor([1, bad]), 0.1)], [t.numpy() for t in adam])


@pytest.mark.parametrize(
    ("ending", "gae_lambda", "expected"),
    [
        ("truncated", 1.0, [1 + 0.5 * (2 + 0.5 * 23), 2 + 0.5 * 23, 3 + 0.5 * 40]),
        ("interrupted", 1.0, [7.75, 13.5, 23]),
        ("failed", 1.0, [1 + 0.5 * (2 + 0.5 * 3), 2 + 0.5 * 3, 3]),
        ("terminated", 1.0, [2.75, 3.5, 3]),
        ("truncated", 0.0, [1 + 0.5 * 20, 2 + 0.5 * 30, 3 + 0.5 * 40]),
        ("failed", 0.5, [1 + 0.25 * (20 + 10.25), 2 + 0.25 * (30 + 3), 3]),
    ],
)
def test_value_targets_by_hand(ending, gae_lambda, expected):
    values = np.float32([10, 20, 30, 40])
    targets = value_targets(slider_episode(ending=ending), np.array([1.0, 2, 3]), values, 0.5, gae_lambda)
    assert targets.tolist() == expected


def test_a_failure_costs_its_weight_but_never_less_than_going_on():
    episodes = [slider_episode([1, 3]), slider_episode([1, 1], "failed")]
    assert weighted_rewards(episodes, np.array([-1, -100]), 0.9)[1].tolist() == [-1, -101]
    assert weighted_rewards(episodes, np.array([-1, 0]), 0.9)[1] == pytest.approx([-1, -30])


def test_repeats_of_a_scenario_are_each_others_baseline():
    advantages = [np.float32(a) for a in ([1, 2, 9], [3, 6], [5], [7], [8])]
    result = leave_one_out(advantages, ["a", "a", "a", "b", None])
    assert [a.tolist() for a in result] == [[-3, -4, 9], [0, 4], [3], [7], [8]]


def learn_slider(reward, cycles=12, cliff=99.0):
    settings = {"hidden": [8], "minibatch": 100, "lr": 0.01, "gamma": 0.8}
    config = load_config("pendulum", {"algorithm": settings}).replace(reward=reward)
    learner, plant = PpoLearner(config, SIGNATURE), Slider(cliff=cliff)
    for cycle in range(1, cycles + 1):
        jobs = [job(learner.policy(), purpose="train", seed=100 * cycle + n) for n in range(20)]
        learner.learn(batch_of([run_job(plant, one) for one in jobs]), cycle)
    return [run_job(plant, job(learner.policy(), seed=seed)) for seed in range(20)]


@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_learning_works_at_any_reward_scale(scale):
    episodes = learn_slider({"distance": scale})
    assert np.mean([episode.terms[:, 0].sum() for episode in episodes]) < 1.5  # Standing still costs 10.


def test_the_agent_does_not_learn_to_escape_its_costs_by_failing():
    assert all(episode.complete for episode in learn_slider({"failure": 0.0}, cliff=1.05))


@pytest.mark.parametrize(("kl_coeff", "stored"), [(0.0, 0.0), (0.2, 1e-30)])
def test_an_update_that_would_throw_the_actor_far_off_is_done_again_with_smaller_steps(kl_coeff, stored):
    def learner():
        settings = {"hidden": [8], "minibatch": 25, "epochs": 1, "lr": 0.5, "kl_coeff": kl_coeff}
        resumed = PpoLearner(load_config("pendulum", {"algorithm": settings}), SIGNATURE)
        resumed.restore(resumed.state() | {"kl_coeff": np.float32([stored])})
        return resumed

    free, held = learner(), learner()
    critic = held._in_critic.numpy()
    batch = batch_of([run_job(Slider(), job(held.policy(), purpose="train", seed=seed)) for seed in range(5)])
    assert free.update(batch, np.random.default_rng([0, 1, 0, 2]), 1.0, actor_learns=True)["kl"] > 0.2
    assert 0.002 < held.learn(batch, 1)["kl"] <= 0.05
    np.testing.assert_array_equal(held.state()["parameters"][critic], free.state()["parameters"][critic])
    assert held.state()["steps"] == free.state()["steps"]  # The optimiser keeps nothing of the discarded attempts.
