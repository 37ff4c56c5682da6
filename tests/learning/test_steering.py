import numpy as np
import pytest

from tests.slider import SliderWithEffort
from xilrl.config.requirements import Requirement
from xilrl.learning.compliance import Compliance
from xilrl.learning.steering import repriced, surcharges
from xilrl.runs.score import Score

SIGNATURE = SliderWithEffort.signature
FACTORS = SIGNATURE.reward_factors({"effort": 0})


def settle(texts, scale):
    """A learner that always finds the best x for the costs effort = scale * x and distance = 1 / x."""
    requirements, prices = [Requirement.read(text) for text in texts], {}
    for _ in range(60):
        effort, distance, _ = -FACTORS - surcharges(prices, requirements, SIGNATURE)
        x = min(np.sqrt(distance / max(effort * scale, 1e-12)), 10)
        figures = {"effort": scale * x, "distance": 1 / x}
        compliance = [Compliance.of(one, [figures[one.figure]], None) for one in requirements]
        prices = repriced(prices, compliance, np.array([*figures.values(), 0]), SIGNATURE, FACTORS)
    return x, prices


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_price_settles_just_inside_its_limit_in_any_unit(scale):
    x, _ = settle([f"effort <= {2 * scale}"], scale)
    assert 1.9 < x < 2


def test_a_requirement_with_room_costs_nothing():
    assert settle(["distance <= 5"], 1)[0] == 10


def test_contradicting_requirements_end_between_their_limits_at_a_finite_price():
    x, prices = settle(["effort <= 1", "distance <= 0.25"], 1)
    assert 1.5 < x < 2.7
    assert max(price.value for price in prices.values()) < 100


def score(mean_return, *efforts, bound="1"):
    own = Score(mean_return=mean_return, metrics={}, samples={"effort": efforts}, steps=1)
    return own.judged([Requirement.read(f"effort <= {bound}")], None)


def test_the_order_of_checkpoints():
    order = [
        score(-5, 0.5, 0.6),
        score(-6, 0.5, 0.6),
        score(-2, 0.8, 1.15),  # Inside, but other scenarios may well be outside.
        score(-4, 1.1, 1.1),
        score(-1, 1.5, 1.5),
    ]
    assert all(one.beats(other) and not other.beats(one) for n, one in enumerate(order) for other in order[n + 1 :])
    assert [bool(one.misses) for one in order] == [False, False, False, True, True]
    assert score(-9, 0, 0, bound="0").beats(score(-2, 0, 0.1, bound="0"))
    assert score(-2, 0, 0.1, bound="0").beats(score(-1, 0, 0.2, bound="0"))


def test_the_varied_episodes_must_meet_the_requirements_too():
    stated = Score(mean_return=-1, metrics={}, samples={"effort": [0.5]}, steps=1)
    both = stated.replace(varied=stated.replace(samples={"effort": [3.0]}))
    assert [miss.value for miss in both.judged([Requirement.read("effort <= 1")], None).misses] == [3]
    assert stated.beats(stated.replace(varied=stated.replace(mean_return=5, failures=1)))
