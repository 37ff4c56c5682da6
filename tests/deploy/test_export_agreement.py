"""What every export promises, checked in every runtime against the minion's arithmetic."""

import numpy as np
import pytest

from tests.deploy.runtimes import RUNTIMES, Fmu, FrozenC, run
from tests.deploy.specimens import BARE, POLICIES, constant_policy, fallbacks, spans
from xilrl.deploy.vectors import probing_inputs
from xilrl.policies.controller import replay
from xilrl.protocol.policy import Layer
from xilrl.protocol.signals import Action

every_runtime = pytest.mark.parametrize("kind", RUNTIMES)
runtimes_with_state = pytest.mark.parametrize("kind", [kind for kind in RUNTIMES if kind is not Fmu])


def assert_agrees(policy, runtime, measured, **start):
    actions, faults = run(runtime, measured)
    assert not faults.any()
    assert (np.abs(actions - replay(policy, measured, **start).applied) / spans(policy)).max() <= 1e-5
    return actions


@every_runtime
@pytest.mark.parametrize("name", POLICIES)
def test_agrees_with_the_minion_and_stays_in_range(exported, kind, name):
    policy = POLICIES[name]
    measured = probing_inputs(policy.signature, 200 if name in ("bare", "odd") else 10_000)
    actions = assert_agrees(policy, exported(kind, policy), measured)
    for action, column in zip(policy.signature.actions, actions.T, strict=True):
        assert action.low <= column.min() <= column.max() <= action.high


@pytest.mark.parametrize("name", ["egr-ppo", "egr-ddpg", "busy-ppo", "busy-td3"])
def test_the_inputs_reach_edges_limits_and_the_unsaturated_middle(name):
    policy = POLICIES[name]
    measured = probing_inputs(policy.signature, 10_000)
    for signal, column in zip(policy.signature.measured, measured.T, strict=True):
        low, high = np.float32(signal.range)
        assert column.min() < low < high < column.max()
        assert {low, high} <= set(column)
    decisions = replay(policy, measured)
    assert ((decisions.wanted != decisions.applied).mean(axis=0) > 0.02).all()
    assert ((np.abs(decisions.distribution[:, : len(spans(policy))]) < 1).mean(axis=0) > 0.3).all()


@every_runtime
def test_rate_limits_start_from_where_the_actuators_stand(exported, kind):
    policy, present = POLICIES["busy-td3"], np.array([103, 0.5, 20])
    runtime, measured = exported(kind, policy), probing_inputs(policy.signature, 16)
    run(runtime, measured[8:])
    runtime.take_over(present)
    assert assert_agrees(policy, runtime, measured, present=present)[0, 2] == pytest.approx(20, abs=0.0131)


def test_a_rigs_limits_come_last_and_widen_nothing():
    policy = POLICIES["guarded"]
    applied = replay(policy, probing_inputs(policy.signature, 2000), present=np.array([0, 0.5, 64])).applied
    assert np.abs(np.diff(applied[:, :2], axis=0)).max(axis=0) == pytest.approx([50, 0.08])
    lowest = replay(constant_policy(policy.signature, -9), np.zeros((9, 4)), present=np.zeros(3)).applied[-1, 0]
    assert lowest == pytest.approx(-80.1)
    assert fallbacks(policy).tolist() == [-100, 0.2, 64]


@every_runtime
def test_a_slow_ramp_does_not_drift(exported, kind):
    slow = Action(name="u", unit="", low=60, high=100, rate_limit=0.01)
    policy = constant_policy(BARE.replace(actions=(slow,)), 5)
    actions = assert_agrees(policy, exported(kind, policy), np.zeros((3000, 1)))
    assert actions[-1] == pytest.approx(90, abs=1e-5)


@every_runtime
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38])
def test_bad_input_gives_the_fallback_and_then_a_first_step(exported, kind, value):
    policy = POLICIES["busy-td3"]
    runtime, measured = exported(kind, policy), probing_inputs(policy.signature, 8)
    for column in range(measured.shape[1]):
        assert_agrees(policy, runtime, measured)
        broken = measured[0].copy()
        broken[column] = value
        action, fault = runtime.step(broken)
        assert fault == 1
        assert action == pytest.approx(fallbacks(policy))
    assert_agrees(policy, runtime, measured)


@every_runtime
def test_a_network_that_overflows_gives_the_fallback(exported, kind):
    layers = (Layer(weight=[[1e30], [1e30]], bias=[0, 0]), Layer(weight=[[1e10, -0.5e10]], bias=[1]))
    policy = constant_policy(BARE, 0).replace(layers=layers, activation="relu")
    actions, faults = run(exported(kind, policy), [[-1], [1], [1e20], [-1]])
    assert actions[:, 0] == pytest.approx([np.tanh(1), 0, 0, np.tanh(1)], abs=1e-6)
    assert (faults > 0).tolist() == [False, True, True, False]


@runtimes_with_state
@pytest.mark.parametrize("place", [0, 1, 4, 7], ids=["started", "action", "carry", "observation"])
def test_a_damaged_state_gives_the_fallback_and_heals(exported, kind, place):
    policy = POLICIES["busy-td3"]
    runtime, measured = exported(kind, policy), probing_inputs(policy.signature, 8)
    run(runtime, measured)
    runtime.state[..., place] = np.nan
    action, fault = runtime.step(measured[0])
    assert fault
    assert action == pytest.approx(fallbacks(policy))
    assert_agrees(policy, runtime, measured)


def test_the_rational_tanh_is_within_its_stated_error(exported):
    policy = constant_policy(BARE, 0).replace(layers=(Layer(weight=[[1]], bias=[0]),))
    x = np.concatenate([np.linspace(-10, 10, 20_001), [-1e20, 1e20]]).astype(np.float32)[:, None]
    actions, _ = run(exported(FrozenC, policy), x)
    assert np.abs(actions - np.tanh(x.astype(float))).max() < 4e-7
