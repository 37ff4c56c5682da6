import numpy as np
import pytest

from tests.samples import slider_episode
from tests.slider import SIGNATURE
from xilrl import Observation
from xilrl.policies.coverage import Coverage

HEADER = SIGNATURE.replace(observations=[Observation(name="pressure", unit="bar", low=0, high=10)])
ORDINARY = np.linspace(3, 7, 1000)


def episode(values, ending="truncated"):
    return slider_episode(np.zeros(len(values) - 1), ending).replace(observations=np.array(values, float)[:, None])


def met(*episodes, signature=HEADER):
    return Coverage().including(signature, episodes).met["pressure"]


def test_the_region_reaches_a_quarter_beyond_what_was_met():
    region = Coverage().including(HEADER, [episode(ORDINARY), None]).region(HEADER)
    values = np.array([[2.0, 8.0, 1.99, 8.01, -5, 110.1, 65_535, np.nan]]).T
    assert region.outside(values)[:, 0].tolist() == [False] * 2 + [True] * 6
    assert region.implausible(values)[:, 0].tolist() == [False] * 5 + [True] * 3


def test_the_margin_stops_near_a_declared_end_that_was_never_crossed():
    assert np.ravel(Coverage(met={"pressure": (0, 12)}).region(HEADER)[:2]).tolist() == [-0.5, 15]


def test_a_signal_that_never_moved_has_a_margin_from_its_declared_range():
    assert np.ravel(Coverage().including(HEADER, [episode([4, 4])]).region(HEADER)[:2]).tolist() == [3.5, 4.5]


def test_without_a_record_the_declared_range_stands_in():
    assert np.ravel(Coverage().region(HEADER)[:2]).tolist() == [-2.5, 12.5]
    unranged = HEADER.replace(observations=[Observation(name="pressure", unit="bar")])
    assert not Coverage().region(unranged).outside(np.array([[1e20]])).any()


@pytest.mark.parametrize("glitches", [[-5], [65_535], [1e300], [-5, -5, 20, 20], [65_535] * 9])
def test_glitches_do_not_widen_it(glitches):
    assert met(episode([*glitches, *ORDINARY])) == (3, 7)


def test_a_single_value_within_the_declared_range_counts_and_so_does_a_stay_beyond_it():
    assert met(episode([0, *ORDINARY, *[12] * 5])) == (0, 12)


def test_a_failed_episode_does_not_count():
    assert met(episode(ORDINARY), episode(ORDINARY + 2, "failed")) == (3, 7)


def test_it_only_grows_and_follows_signals_by_name():
    both = HEADER.replace(observations=[*SIGNATURE.observations, *HEADER.observations])
    later = slider_episode().replace(observations=np.tile([0.5, 9.0], (4, 1)))
    coverage = Coverage().including(HEADER, [episode(ORDINARY)]).including(both, [later])
    assert coverage.met == {"pressure": (3, 9), "position": (0.5, 0.5)}


def test_it_knows_where_the_actuators_usually_start():
    episodes = [episode(ORDINARY).replace(present=np.array([value])) for value in (0.5, 1.0, -2.0)]
    assert Coverage().including(HEADER, [*episodes, episode(ORDINARY)]).starts == {"speed": 0.5}
