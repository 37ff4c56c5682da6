import pytest

from xilrl import Observation, XilrlError
from xilrl.plants.egr.signature import SIGNATURE


def with_observation(index, **changes):
    observations = list(SIGNATURE.observations)
    observations[index] = observations[index].replace(**changes)
    return SIGNATURE.replace(observations=observations)


@pytest.mark.parametrize(
    ("offered", "complaint"),
    [
        (with_observation(9, unit="K"), "observation 'coolant_temperature' has unit 'K', expected 'degC'"),
        (with_observation(10, name="ratio"), "observation 'gear' is missing"),
        (with_observation(10, high=8), "observation 'gear' has high 8.0, expected 6.0"),
        (SIGNATURE.replace(sample_time_s=0.1), "the sample time is 0.1 s, expected 0.2 s"),
        (SIGNATURE.replace(bounds=()), "the bounds on action 'valve_velocity' differ"),
        (SIGNATURE.replace(rewards=SIGNATURE.rewards[::-1]), "reward term 'failure' stands where 'nox' is expected"),
    ],
)
def test_a_mismatch_names_the_signal(offered, complaint):
    assert complaint in SIGNATURE.mismatches(offered)


def test_default_weights_and_undeclared_ranges_are_no_mismatch():
    offered = with_observation(0, low=None, high=None)
    assert SIGNATURE.mismatches(offered.replace(rewards=[t.replace(weight=9) for t in SIGNATURE.rewards])) == []


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: with_observation(10, name="boost"), "'boost' is used twice"),
        (lambda: with_observation(0, name="n"), "derived from 'engine_speed'"),
        (lambda: with_observation(12, name="valve"), "unknown observation 'valve_position'"),
        (lambda: Observation(name="x", unit="", low=1, high=1), "low < high"),
        (lambda: Observation(name="x", unit="", low=1), "both low and high"),
    ],
)
def test_an_inconsistent_signature_cannot_be_made(make, complaint):
    with pytest.raises(ValueError, match=complaint):
        make()


def test_costs_count_negative_and_weights_can_be_overridden():
    assert SIGNATURE.reward_factors({"nox": 0.38}).tolist() == [-0.38, -1.42, -0.00016, -0.015, -20]
    with pytest.raises(XilrlError, match="did you mean 'nox'"):
        SIGNATURE.reward_factors({"NOx": 1})


def test_stating_the_fallback_that_an_action_had_anyway_is_no_mismatch():
    stated, other = (SIGNATURE.replace(actions=[SIGNATURE.actions[0].replace(fallback=value)]) for value in (0, 1))
    assert SIGNATURE.mismatches(stated) == []
    assert "has fallback 1.0, expected 0.0" in SIGNATURE.mismatches(other)[0]
