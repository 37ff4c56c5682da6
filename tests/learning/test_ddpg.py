import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import xilrl
from tests.samples import assert_same_checkpoint, job, slider_config, slider_episode, wait_until
from tests.slider import SIGNATURE, Slider
from xilrl.config.loading import load_config
from xilrl.learning.algorithms import build_learner
from xilrl.learning.batch import Batch
from xilrl.learning.ddpg import DdpgLearner
from xilrl.learning.fused import Fused
from xilrl.learning.replay_buffer import ReplayBuffer, transition_rows
from xilrl.master.fleet import Fleet
from xilrl.minion.rollout import run_job
from xilrl.policies.controller import replay
from xilrl.runs.checkpoint import Checkpoint, Progress
from xilrl.runs.replay import ReplayLog

SMALL = {"hidden": [16], "critic_hidden": [32], "minibatch": 32, "steps_per_cycle": 100, "gamma": 0.8, "lr": 0.005}
SMALL |= {"warm_up_steps": 100, "updates_per_step": 1.0, "tau": 0.05}


def learner_for(name, reward=1.0, **settings):
    config = load_config("pendulum", {"algorithm.name": name, "algorithm": settings})
    return build_learner(config.replace(reward={"distance": reward}), SIGNATURE)


def teach(learner, cycles):
    for cycle in cycles:
        episodes = [run_job(Slider(), job(learner.policy(), purpose="train", seed=9 * cycle + n)) for n in range(5)]
        learner.learn(Batch(episodes, [None] * 5), cycle)
    return learner


def checkpoint_of(learner, algorithm):
    state = {} if algorithm == "clone" else learner.state()
    return Checkpoint(progress=Progress(), policy=learner.policy(), validation=None, algorithm=algorithm, learner=state)


def actions(policy):
    return replay(policy, np.linspace(-2, 2, 9)[:, None]).applied


@pytest.mark.parametrize(
    ("ending", "horizon", "sums", "discounts", "ahead"),
    [
        ("truncated", 1, [1, 2, 4], [0.5, 0.5, 0.5], [1, 2, 3]),
        ("failed", 1, [1, 2, 4], [0.5, 0.5, 0], [1, 2, 3]),
        ("interrupted", 2, [2, 4, 4], [0.25, 0.25, 0.5], [2, 3, 3]),
        ("terminated", 2, [2, 4, 4], [0.25, 0, 0], [2, 3, 3]),
        ("truncated", 9, [3, 4, 4], [0.125, 0.25, 0.5], [3, 3, 3]),
    ],
)
def test_transitions_by_hand(ending, horizon, sums, discounts, ahead):
    rows = transition_rows(SIGNATURE, slider_episode(ending=ending), np.array([1.0, 2, 4]), 0.5, horizon)
    np.testing.assert_allclose(rows[:, 2:], np.column_stack([sums, discounts, np.array(ahead) / 6]), rtol=1e-6)


@given(st.lists(st.integers(1, 30), min_size=3, max_size=10), st.integers(1, 60), st.integers(0, 2))
def test_the_buffer_is_rebuilt_exactly_from_any_recent_checkpoint(tmp_path_factory, sizes, capacity, back):
    def new_buffer():
        return ReplayBuffer(SIGNATURE, np.ones(2), 0.9, 1, capacity)

    def draw(buffer):
        return buffer.sample(200, torch.Generator().manual_seed(0))

    folder, buffer, draws = tmp_path_factory.mktemp("replay"), new_buffer(), []
    log = ReplayLog(folder, capacity)
    for cycle, size in enumerate(sizes, 1):
        log.add(cycle, episodes := [slider_episode(100 * cycle + np.arange(size))])
        buffer.add(episodes, buffer.steps)
        draws.append(draw(buffer))
    rebuilt = new_buffer()
    for chunk in ReplayLog(folder, capacity).read(len(sizes) - back):
        rebuilt.add(chunk.episodes, chunk.first_step)
    assert torch.equal(draw(rebuilt), draws[-1 - back])
    kept = [sizes[int(path.stem) - 1] for path in sorted(folder.iterdir())]
    assert sum(kept[1:-2]) < capacity


@pytest.mark.parametrize(("name", "critics", "actor_every"), [("ddpg", 1, 1), ("td3", 2, 2)])
def test_the_fused_update_is_the_textbooks(name, critics, actor_every):
    learner = teach(learner_for(name, **SMALL | {"warm_up_steps": 999, "saturation_coeff": 0.0}), [1])
    online = copy.deepcopy(learner.rllib.networks)
    target = copy.deepcopy(online)
    learner.rllib.fit(learner.buffer, 6, 2.0, (1e-3, 2e-3), torch.Generator().manual_seed(0))

    generator = torch.Generator().manual_seed(0)
    actor_adam = torch.optim.Adam(online.actor.parameters(), 1e-3)
    critic_adam = torch.optim.Adam(online.critics.parameters(), 2e-3)
    assert len(online.critics) == critics
    for update in range(1, 7):
        state, action, reward, discount, next_state = learner.buffer.split(learner.buffer.sample(32, generator))
        noise = torch.randn(32, 1, generator=generator) * (0.2 if name == "td3" else 0)
        with torch.no_grad():
            next_action = (target.actor(next_state).tanh() + noise.clamp(-0.5, 0.5)).clamp(-1, 1)
            goal = 2 * reward + discount * target.q_values(next_state, next_action).min(1, keepdim=True).values
        critic_adam.zero_grad()
        sum(((critic(torch.cat([state, action], 1)) - goal) ** 2).mean() for critic in online.critics).backward()
        critic_adam.step()
        if update % actor_every == 0:
            actor_adam.zero_grad()
            (-online.critics[0](torch.cat([state, online.actor(state).tanh()], 1)).mean()).backward()
            actor_adam.step()
            for slow, fast in zip(target.parameters(), online.parameters(), strict=True):
                slow.data = 0.95 * slow.data + 0.05 * fast.data

    state = learner.state()
    expected = {"actor_parameters": online.actor, "critics_parameters": online.critics}
    for key, module in (expected | {"target_actor": target.actor, "target_critics": target.critics}).items():
        np.testing.assert_allclose(state[key], torch.nn.utils.parameters_to_vector(module.parameters()).data, atol=1e-5)


@pytest.mark.parametrize("compiled", [False, True])
def test_large_products_give_the_same_gradient_through_onednn(compiled):
    def gradient(weight, bias, inputs):
        weight.requires_grad_()
        return torch.autograd.grad(torch.nn.functional.linear(inputs @ weight, weight, bias).tanh().sum(), weight)

    generator = torch.Generator().manual_seed(0)
    tensors = [torch.randn(shape, generator=generator) / 10 for shape in ((200, 300), (200,), (256, 200))]
    np.testing.assert_allclose(Fused(gradient, compiled=compiled)(*tensors)[0], gradient(*tensors)[0], atol=1e-4)


@pytest.mark.parametrize(("name", "reward"), [("ddpg", 1), ("td3", 1), ("td3", 100)])
def test_the_slider_is_learned_at_any_reward_scale(name, reward):
    policy = teach(learner_for(name, reward, **SMALL), range(1, 11)).policy()
    assert np.mean([run_job(Slider(), job(policy, seed=seed)).terms.sum() for seed in range(20)]) < 1.5


@pytest.mark.parametrize(("source", "name"), [("clone", "td3"), ("clone", "ppo"), ("ppo", "ddpg"), ("td3", "ppo")])
def test_a_parent_without_a_fitting_critic_stays_intact_until_the_critic_is_fitted(source, name):
    def small(name):
        return {"hidden": [16], "activation": "relu", "critic_first_cycles": 2} | ({} if name == "ppo" else SMALL)

    teacher = "td3" if source == "clone" else source
    parent = checkpoint_of(teach(learner_for(teacher, **small(teacher)), [1, 2]), source)
    child = learner_for(name, **small(name))
    child.adopt(parent)
    critic = "parameters" if name == "ppo" else "critics_parameters"
    before = child.state()[critic]
    np.testing.assert_array_equal(actions(teach(child, [1, 2]).policy()), actions(parent.policy))
    assert not np.array_equal(child.state()[critic], before)
    assert not np.array_equal(actions(teach(child, [3]).policy()), actions(parent.policy))


def test_in_hddpg_only_the_target_actor_is_pretrained_and_it_acts():
    clone = checkpoint_of(teach(learner_for("ddpg", **SMALL), [1, 2]), "clone")
    learner = learner_for("ddpg", **SMALL, target_acts=True)
    fresh = learner.state()["actor_parameters"]
    learner.adopt(clone)
    np.testing.assert_array_equal(learner.state()["actor_parameters"], fresh)
    np.testing.assert_array_equal(actions(learner.policy()), actions(clone.policy))


@pytest.mark.parametrize(("name", "overlap"), [("ddpg", False), ("td3", True)])
def test_resuming_is_exact_with_a_buffer_that_has_wrapped(tmp_path, name, overlap):
    config = slider_config(tmp_path, algorithm=SMALL | {"name": name, "overlap": overlap, "replay_steps": 250})
    xilrl.train(config, tmp_path / "whole", overrides={"stop.cycles": 10}, minions=2)
    xilrl.train(config, tmp_path / "halves", overrides={"stop.cycles": 6}, minions=1)
    xilrl.resume(tmp_path / "halves", overrides={"stop.cycles": 10})
    assert_same_checkpoint(tmp_path / "halves", tmp_path / "whole")


def test_updates_run_while_the_minions_collect_at_the_set_ratio(tmp_path, monkeypatch):
    events, submit, practise = [], Fleet.submit, DdpgLearner.practise

    def noting_submit(fleet, jobs):
        events.append((fleet, jobs))
        submit(fleet, jobs)

    def practise_until_collected(learner, cycle):
        practise(learner, cycle)
        fleet, jobs = events[-1]
        wait_until(lambda: all(one.id in fleet._dispatcher.answers for one in jobs))
        assert learner.state()["critics_steps"] == 50 * (cycle - 1)

    monkeypatch.setattr(Fleet, "submit", noting_submit)
    monkeypatch.setattr(DdpgLearner, "practise", practise_until_collected)
    config = slider_config(tmp_path, algorithm=SMALL | {"name": "td3", "updates_per_step": 0.5})
    assert xilrl.train(config, tmp_path / "run", minions=1).progress.cycle == 4
