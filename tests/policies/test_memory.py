"""Derived signals with a memory, corrections, discrete actions and derived reward terms, against values by hand."""

import math

import numpy as np
import pytest

from tests.samples import constant_policy, job, random_policy
from xilrl import Action, Bound, Derivation, Observation, Plant, RewardTerm, Signature, Step
from xilrl.minion.environment import PlantEnvironment
from xilrl.minion.rollout import run_job
from xilrl.policies.controller import replay
from xilrl.policies.conversion import converted
from xilrl.policies.inputs import all_observations, derivation_rules, network_inputs
from xilrl.policies.network import forward, stack_layers
from xilrl.protocol.job import Scenario
from xilrl.protocol.policy import Layer, Policy
from xilrl.protocol.timing import ActuatorLimits

VALVE = Action(name="valve", unit="%", low=0, high=100)
GEAR = Action(name="gear", unit="", low=1, high=4, discrete=True)


def derived(name, operation, *of, **keys):
    return Observation(name=name, unit="", derived=Derivation(operation=operation, of=of, **keys))


def signature(*observations, actions=(VALVE,), rewards=(), **rest):
    rewards = rewards or [RewardTerm(name="cost", unit="")]
    observations = [Observation(name="x", unit=""), *observations]
    return Signature(sample_time_s=0.5, observations=observations, actions=actions, rewards=rewards, **rest)


class Script(Plant):
    """Reads out given values, and has a reference whose output is a hundred times the last."""

    def __init__(self, declared, values):
        self.signature, self.values, self.asked = declared, values, 0

    def reset(self, scenario):
        self.steps = 0
        return [self.values[0]]

    def step(self, action):
        self.steps += 1
        return Step([self.values[self.steps]], [1.0] * len(self.signature.plant_rewards))

    def reference(self):
        self.asked += 1
        return [100 * self.values[self.steps]]

    def readback(self):
        return [30.0] * len(self.signature.actions)


def driven(declared, values, policy=None, **scenario):
    plant = Script(declared.of_plant, values)
    return run_job(plant, job(policy, len(values) - 1, **scenario), signature=declared)


def test_each_operation_by_hand():
    declared = signature(
        derived("before", "previous", "x"),
        derived("earlier", "previous", "before"),
        derived("last", "previous", "valve"),
        derived("smooth", "low_pass", "x", time_constant_s=0.5 / math.log(2)),
        derived("lack", "difference", 1, "x"),
        derived("excess", "difference", "x", 0.25),
        derived("sum", "integral", "x", limit=0.55),
    )
    seen = all_observations(declared, driven(declared, [0.2, 0.6, 0.8, -0.4]))
    expected = [
        [0.2, 0.2, 0.2, 30, 0.2, 0.8, -0.05, 0.1],
        [0.6, 0.2, 0.2, 20, 0.4, 0.4, 0.35, 0.4],
        [0.8, 0.6, 0.2, 60, 0.6, 0.2, 0.55, 0.55],
        [-0.4, 0.8, 0.6, 80, 0.1, 1.4, -0.65, 0.35],
    ]
    np.testing.assert_allclose(seen, expected, atol=1e-12)


def test_an_integral_pushes_no_further_into_an_end_stop_and_can_always_leave_it():
    declared = signature(derived("sum", "integral", "x", "valve", limit=100))
    # The valve stands at 30, 100, 100, 0, 0, 99 %.
    seen = all_observations(declared, driven(declared, [2.0, 2.0, -1.0, -1.0, 0.99, 4.0]))
    np.testing.assert_allclose(seen[:, 1], [1, 1, 0.5, 0.5, 0.995, 1.995])
    widened = declared.within([ActuatorLimits(fallback=-20, rate_limit=None)])
    assert derivation_rules(widened) == derivation_rules(declared)


def test_the_learner_rebuilds_what_the_network_saw_also_from_a_later_part():
    declared = signature(
        derived("last", "previous", "valve"),
        derived("smooth", "low_pass", "last", time_constant_s=2.0),
        derived("sum", "integral", "x", "valve", limit=3),
    )
    policy = random_policy(declared)
    episode = driven(declared, np.sin(np.arange(30)), policy, purpose="train")
    inputs, network = network_inputs(declared, episode), stack_layers(policy.layers, "tanh")
    for row, outputs in zip(inputs, episode.distribution, strict=False):
        network.neurons[: len(row)] = row
        np.testing.assert_array_equal(forward(network), outputs)
    tables = {
        name: getattr(episode, name)[9:] for name in ("observations", "distribution", "sampled", "applied", "terms")
    }
    part = episode.replace(**tables, present=episode.applied[8], memory=all_observations(declared, episode)[8])
    np.testing.assert_array_equal(network_inputs(declared, part), inputs[9:])


def test_derived_reward_terms_by_hand_in_a_rollout_and_in_the_environment():
    rewards = [
        RewardTerm(name="error", unit="", source="magnitude", of="lack"),
        RewardTerm(name="effort", unit="", source="square", of="valve"),
        RewardTerm(name="wear", unit="", source="travel", of="valve"),
    ]
    valve = VALVE.replace(high=200)
    declared = signature(derived("lack", "difference", 0.5, "x"), actions=[valve], rewards=rewards)
    values, weights = [0.2, 0.6, 0.1, 0.3], {"travel": 2.0}
    terms = driven(declared.priced_by(weights), values).terms
    np.testing.assert_allclose(terms, [[0.1, 400, 0, 0], [0.4, 3600, 40, 20], [0.2, 100, 50, 25]])
    environment = PlantEnvironment(Script(declared, values), weights, [], 3)
    environment.reset(options={"scenario": Scenario()})
    rewards = [environment.step(np.array([value - 1]))[1] for value in values[:-1]]
    np.testing.assert_allclose(rewards, -terms @ [1, 1, 1, 2])


@pytest.mark.parametrize(("mean", "expected"), [(0, [20, 100, 0]), (20, [45, 100, 25]), (-20, [0, 75, 0])])
def test_a_correction_is_bounded_and_asks_the_reference_once_in_each_step(mean, expected):
    declared = signature().with_residual(0.25)
    plant = Script(declared.of_plant, [0.2, 1.5, -0.7, 0.4])
    episode = run_job(plant, job(constant_policy(declared, mean), 3))
    np.testing.assert_allclose(episode.applied[:, 0], expected)
    np.testing.assert_allclose(episode.observations[:3, 1], [20, 150, -70])
    assert plant.asked == 4
    assert not declared.mismatches(plant.signature)


def with_outputs(declared, bias):
    layer = Layer(weight=np.zeros((len(bias), len(declared.observations))), bias=np.array(bias, float))
    return Policy(signature=declared, layers=[layer], activation="tanh")


def test_a_discrete_action_is_the_likeliest_value_or_drawn_with_its_odds():
    odds = np.array([0.1, 0.2, 0.3, 0.4])[::-1]
    policy = with_outputs(signature(actions=[GEAR, VALVE]), [0.5, -1, *np.log(odds)])
    np.testing.assert_allclose(replay(policy, np.zeros((1, 1))).applied, [[1, 50 + 50 * math.tanh(0.5)]])
    noise = np.random.default_rng(0).standard_normal((4000, 2))
    decisions = replay(policy, np.zeros((4000, 1)), noise)
    np.testing.assert_array_equal(decisions.applied[:, 0], decisions.sampled[:, 0] + 1)
    np.testing.assert_allclose(np.bincount(decisions.sampled[:, 0].astype(int)) / 4000, odds, atol=0.025)
    gentle = replay(policy, np.zeros((4000, 1)), noise, explore=np.array([0.5, np.inf])).applied[:, 0]
    np.testing.assert_array_equal(gentle, 1 + (noise[:, 0] >= 2))


def test_limits_leave_a_discrete_action_whole():
    bound = Bound(action="gear", side="upper", offset=0, gains={"x": 1})
    policy = with_outputs(signature(actions=[GEAR.replace(rate_limit=3)], bounds=[bound]), [0, 0, 0, 1])
    applied = replay(policy, np.array([[9], [9], [9], [2.9], [2.99999], [0.5]]), present=np.array([1.2])).applied
    assert applied[:, 0].tolist() == [2, 3, 4, 2, 3, 1]


def test_a_policy_with_mixed_actions_survives_another_order():
    switch = Action(name="switch", unit="", low=0, high=1, discrete=True)
    old = signature(derived("last", "previous", "gear"), actions=[GEAR, VALVE, switch])
    policy, measured = random_policy(old), np.linspace(-3, 3, 40)[:, None]
    new = converted(policy, old.carried_to(old.replace(actions=old.actions[::-1])))
    np.testing.assert_allclose(replay(new, measured).applied[:, ::-1], replay(policy, measured).applied, atol=1e-4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: derived("a", "integral", "x"), "needs a `limit`"),
        (lambda: derived("a", "low_pass", "x"), "needs a `time_constant_s`"),
        (lambda: derived("a", "difference", 1, 2), "one of the two sides"),
        (lambda: signature(derived("a", "change", "valve")), "derive its `previous` value first"),
        (lambda: signature(derived("a", "integral", "x", "valv", limit=1)), "unknown action 'valv'"),
        (lambda: signature(rewards=[RewardTerm(name="a", unit="", source="travel", of="x")]), "cannot be taken of 'x'"),
        (lambda: RewardTerm(name="a", unit="", source="square"), "needs `of`"),
        (lambda: GEAR.replace(high=3.5), "whole numbers"),
        (lambda: GEAR.replace(high=1000), "may have 256"),
        (lambda: signature(actions=[GEAR.replace(rate_limit=1)]), "less than one value in a step"),
        (lambda: signature(actions=[GEAR]).with_residual(0.1), "is discrete"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
