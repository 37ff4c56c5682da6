import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import constant_policy, inputs_for, random_policy
from xilrl import Action, Bound, Condition, Derivation, Observation, RewardTerm, Signature
from xilrl.policies.controller import replay

SIGNATURE = Signature(
    sample_time_s=0.5,
    observations=(
        Observation(name="a", unit="", low=0, high=10),
        Observation(name="a_change", unit="", low=-2, high=2, derived=Derivation(operation="change", of=("a",))),
        Observation(name="b", unit=""),
        Observation(name="gap", unit="", derived=Derivation(operation="difference", of=("a", "b"))),
        Observation(name="lead", unit="", derived=Derivation(operation="positive", of=("gap",))),
    ),
    actions=(Action(name="u", unit="", low=-10, high=30, rate_limit=8),),
    rewards=(RewardTerm(name="r", unit=""),),
    bounds=(Bound(action="u", side="upper", offset=1, gains={"b": 2}, when=(Condition(signal="a", below=3),)),),
)


def test_derived_signals_and_scaling_by_hand():
    inputs = inputs_for(SIGNATURE, np.array([[5.0, 7.0], [6.0, 2.0], [15.0, 0.0]]))
    np.testing.assert_allclose(inputs, [[0, 0, 7, -2, 0], [0.2, 0.5, 2, 4, 4], [2, 4.5, 0, 15, 15]], atol=1e-6)


def test_a_bound_overrules_the_rate_limit_and_the_range_overrules_both():
    measured = np.array([[5, 0], [5, 0], [5, 0], [2, 0.5], [5, 0], [2, -50]])
    decisions = replay(constant_policy(SIGNATURE, 20.0), measured)
    assert decisions.wanted.ravel().tolist() == [30] * 6
    assert decisions.applied.ravel().tolist() == [4, 8, 12, 2, 6, -10]


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("noise_std", [None, 0.3])
def test_the_network_and_its_exploration_match_numpy(activation, noise_std):
    policy = random_policy(SIGNATURE, (7, 19), noise_std=noise_std, activation=activation)
    rng = np.random.default_rng(0)
    measured, noise = rng.uniform(0, 5, (50, 2)), rng.standard_normal((50, 1))
    values = inputs_for(SIGNATURE, measured)
    for layer in policy.layers:
        outputs = values @ layer.weight.T + layer.bias
        values = np.tanh(outputs) if activation == "tanh" else np.maximum(outputs, 0)
    if noise_std is None:
        share = np.tanh(outputs[:, :1] + np.exp(outputs[:, 1:]) * noise)
    else:
        share = np.clip(np.tanh(outputs) + noise_std * noise, -1, 1)
    np.testing.assert_allclose(replay(policy, measured, noise).wanted, 10 + 20 * share, atol=1e-4)


@given(st.lists(st.tuples(st.floats(-1e6, 1e6), st.floats(-1e6, 1e6)), min_size=1), st.integers(0, 9))
def test_no_action_leaves_its_range_or_its_bound(rows, seed):
    measured = np.array(rows)
    applied = replay(random_policy(SIGNATURE, seed=seed, activation="relu"), measured).applied.ravel()
    assert ((applied >= -10) & (applied <= 30)).all()
    bounded = measured[:, 0] < 3
    assert (applied[bounded] <= np.maximum(1 + 2 * measured[bounded, 1], -10)).all()
