import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.samples import random_policy
from xilrl import Action, Derivation, Observation, RewardTerm, Signature
from xilrl.policies.controller import replay
from xilrl.policies.conversion import converted, with_exploration

OLD = Signature(
    sample_time_s=0.1,
    observations=(
        Observation(name="speed", unit="rpm", low=700, high=3500),
        Observation(name="boost", unit="kPa", low=90, high=230),
        Observation(name="load", unit="%", low=0, high=100),
        Observation(name="rise", unit="kPa", low=-9, high=9, derived=Derivation(operation="change", of=("boost",))),
    ),
    actions=(Action(name="valve", unit="%/s", low=-50, high=50), Action(name="vanes", unit="%", low=0, high=100)),
    rewards=(RewardTerm(name="nox", unit="g/s"),),
)
MEASURED = np.random.default_rng(0).uniform([700, 90, 0], [3500, 230, 100], (40, 3))


def changed(part, name, /, **changes):
    return OLD.replace(**{part: [s.replace(**changes) if s.name == name else s for s in getattr(OLD, part)]})


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    order=st.permutations(range(4)),
    swap=st.booleans(),
    stretch=st.lists(st.floats(0.3, 3), min_size=8, max_size=8),
    noise_std=st.sampled_from([None, 0.2]),
)
def test_any_order_and_any_ranges_give_the_same_actions(order, swap, stretch, noise_std):
    widened = [
        s.replace(low=s.low - 10 * stretch[2 * n], high=s.low + (s.high - s.low) * stretch[2 * n + 1])
        for n, s in enumerate(OLD.observations)
    ]
    actions = [a.replace(low=a.low - stretch[0], high=a.high + 30 * stretch[1]) for a in OLD.actions]
    new = OLD.replace(observations=[widened[n] for n in order], actions=actions[:: -1 if swap else 1])
    policy, noise = random_policy(OLD, noise_std=noise_std), np.random.default_rng(1).normal(size=(40, 2))
    assert not OLD.obstacles(new)
    carried = converted(policy, OLD.carried_to(new))
    assert not carried.signature.mismatches(new)
    columns, turn = [n for n in order if n < 3], slice(None, None, -1 if swap else 1)
    found = replay(carried, MEASURED[:, columns], noise[:, turn].copy()).applied[:, turn]
    assert found == pytest.approx(replay(policy, MEASURED, noise).applied, abs=1e-3)


def test_an_unchanged_signature_changes_no_bit():
    policy = random_policy(OLD)
    assert converted(policy, OLD.carried_to(OLD)).hash == policy.hash


def test_a_narrower_action_range_clips_and_a_missing_observation_range_is_the_parents():
    new = changed("actions", "valve", low=-5, high=5)
    new = new.replace(observations=[s.replace(low=None, high=None) for s in new.observations])
    policy = random_policy(OLD)
    wanted = replay(policy, MEASURED).applied
    assert np.abs(wanted[:, 0]).max() > 5
    found = replay(converted(policy, OLD.carried_to(new)), MEASURED).applied
    np.testing.assert_array_equal(found, np.clip(wanted, [-5, 0], [5, 100]))
    assert OLD.carried_to(new).carried_to(OLD) == OLD


@pytest.mark.parametrize(
    ("new", "complaint"),
    [
        (changed("observations", "speed", unit="1/s"), "observation 'speed' has unit '1/s', expected 'rpm'"),
        (changed("observations", "load", name="pedal"), "observation 'load' is missing"),
        (changed("observations", "rise", derived=None), "observation 'rise' has derived None"),
        (changed("actions", "valve", unit="%"), "action 'valve' has unit '%', expected '%/s'"),
        (changed("rewards", "nox", unit="mg/s"), "reward term 'nox' has unit 'mg/s'"),
        (OLD.replace(sample_time_s=0.2), "the sample time is 0.2 s, expected 0.1 s"),
    ],
)
def test_another_signal_unit_or_sample_time_is_named(new, complaint):
    assert OLD.obstacles(new)[0].startswith(complaint)


def test_new_exploration_leaves_the_means():
    policy = random_policy(OLD)
    before, after = (replay(p, MEASURED).distribution for p in (policy, with_exploration(policy, 0.5)))
    np.testing.assert_array_equal(after[:, :2], before[:, :2])
    assert after[:, 2:] == pytest.approx(np.log(0.5))
