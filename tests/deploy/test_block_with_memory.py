"""The trainable block with memory, corrections and discrete actions."""

import numpy as np
import pytest

from tests.deploy.random_policies import mixed_policy
from tests.deploy.runtimes import assert_same_actions, shadow
from tests.deploy.specimens import GEARBOX, linear_policy, make_policy, spans
from xilrl.deploy.block import Flag, Phase
from xilrl.deploy.vectors import probing_inputs


def drive(block, policy, measured, *, explore=False, **members):
    for name, value in members.items():
        block.variables[name] = value
    block.load(policy)
    block.start(len(measured) - 1, seed=3, explore=explore)
    for row in measured:
        block.step(row, [])
    return block.recording(policy).decisions


def with_logits(bias, of_last_gear=0.0):
    return linear_policy(GEARBOX, [{"last_gear": of_last_gear}] * 6, bias)


TOP_GEAR = with_logits([0, 0, 0, 0, 0, 1])


@pytest.fixture
def gearbox(fresh_block):
    return fresh_block(TOP_GEAR)


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_records_what_the_minion_would_under_either_algorithm(fresh_block, seed):
    ppo = mixed_policy(seed)
    td3 = make_policy(ppo.signature, [len(layer.bias) for layer in ppo.layers[:-1]], noise_std=0.3)
    block, measured = fresh_block(ppo), probing_inputs(ppo.signature, 501)
    present = np.float32([action.low for action in ppo.signature.actions] + 0.37 * spans(ppo)).astype(float)
    explore = np.float32(0.4 * spans(ppo)).astype(float)
    for policy, exploring in ((ppo, False), (ppo, True), (td3, True)):
        decisions = drive(block, policy, measured, explore=exploring, present=present, explore_std=explore)
        assert block.variables["phase"] == Phase.FINISHED
        expected = shadow(policy, measured[:-1], decisions.applied, decisions.noise, present=present, explore=explore)
        for name in ("wanted", "applied"):
            assert_same_actions(policy, getattr(decisions, name), getattr(expected, name))
        for name in ("distribution", "sampled"):
            np.testing.assert_allclose(getattr(decisions, name), getattr(expected, name), rtol=2e-5, atol=2e-5)


def test_a_discrete_action_is_drawn_with_its_odds_and_moves_only_within_its_room(gearbox):
    odds = np.array([0.3, 0.05, 0.1, 0.15, 0.2, 0.2])
    decisions = drive(gearbox, with_logits(np.log(odds)), np.zeros((4001, 1)), explore=True, smoothing=0)
    assert np.bincount(decisions.sampled[:, 0].astype(int)) / 4000 == pytest.approx(odds, abs=0.025)
    assert (decisions.applied == 1).all()
    decisions = drive(gearbox, with_logits(np.log(odds)), np.zeros((501, 1)), explore=True, explore_std=0.5)
    assert (decisions.applied == 1 + (decisions.noise >= 2)).all()
    assert decisions.applied.max() == 2


@pytest.mark.parametrize(
    ("members", "gears"),
    [
        ({"present": 1.2, "high": 4.9, "largest_change": 1.9}, [2, 3, 4, 4]),
        ({"present": 0.6, "high": 4.99999, "largest_change": 1.99999}, [3, 5, 5, 5]),
    ],
)
def test_the_guard_keeps_a_discrete_action_whole(gearbox, members, gears):
    assert drive(gearbox, TOP_GEAR, np.zeros((5, 1)), **members).applied[:, 0].tolist() == gears
    lowest = drive(gearbox, with_logits([1, 0, 0, 0, 0, 0]), np.zeros((5, 1)), present=4, low=2.1)
    assert lowest.applied[-1] == 3


@pytest.mark.parametrize(
    "members",
    [
        {"present": 2.5, "low": 2.1, "high": 2.9},
        {"present": 2, "largest_change": 0.9},
        {"present": 1, "low": 2.5, "largest_change": 1.9},
    ],
    ids=["no value", "no change", "out of reach"],
)
def test_limits_that_allow_no_whole_step_start_no_episode(gearbox, members):
    for name, value in members.items():
        gearbox.variables[name] = value
    gearbox.start(5)
    assert gearbox.step([0], [])[1] == Flag.IDLE
    assert gearbox.variables["phase"] == Phase.OUT_OF_LIMITS


def test_the_last_action_is_the_present_one_and_then_what_the_guard_let_through(gearbox):
    policy = with_logits([0, 0, 0, 0, 0, 9], of_last_gear=6)
    decisions = drive(gearbox, policy, np.zeros((5, 1)), present=2.25, high=4, largest_change=1)
    assert (decisions.wanted == 6).all()
    assert decisions.distribution[:, 0] == pytest.approx([2.25, 3, 4, 4])
