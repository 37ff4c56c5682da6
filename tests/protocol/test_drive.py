import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from xilrl.plants.cycles.library import load_cycle
from xilrl.protocol.drive import random_segment


@given(st.floats(0, 599), st.floats(0.2, 700))
def test_a_segment_is_the_same_road(start_s, duration_s):
    drive = load_cycle("us06")
    segment = drive.segment(start_s, duration_s)
    assert segment.duration_s == min(duration_s, 600 - start_s)
    time_s = np.linspace(0, segment.duration_s, 50)
    expected = np.interp(time_s + start_s, drive.time_s, drive.speed_kmh)
    np.testing.assert_allclose(np.interp(time_s, segment.time_s, segment.speed_kmh), expected, atol=1e-4)


def test_random_segments_have_the_full_length_and_reach_both_ends():
    rng = np.random.default_rng(0)
    segments = [random_segment([load_cycle("wltc3b")], 300, rng) for _ in range(100)]
    assert {segment.steps(0.2) for segment in segments} == {1500}
    assert {0, 1500} < {segment.offset_s for segment in segments}
