import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xilrl.errors import XilrlError
from xilrl.measurements.recordings.channels import Channel
from xilrl.measurements.recordings.resampling import resample


def channel(times, values=None, max_gap_s=None):
    return Channel(np.array(times, float), np.array(times if values is None else values, float), max_gap_s)


def stretches(sample_time_s, **channels):
    return [table.tolist() for table in resample(channels, sample_time_s)]


def test_each_step_holds_the_last_sample_of_each_rate():
    gear = channel([0, 2, 4], [1, 2, 3])
    assert stretches(1.5, fast=channel(np.arange(6)), gear=gear) == [[[0, 1], [1, 1], [3, 2], [4, 3]]]


def test_it_starts_when_the_last_channel_does():
    assert stretches(1, early=channel([0, 1, 2, 3]), late=channel([1.5, 2.5])) == [[[1, 1.5], [2, 2.5]]]


def test_a_gap_in_one_channel_splits_all():
    holed = channel([0, 1, 2, 8, 9])
    assert stretches(1, whole=channel(range(10)), holed=holed) == [[[0, 0], [1, 1], [2, 2]], [[8, 8], [9, 9]]]


def test_two_invalid_samples_are_bridged_and_three_are_a_gap():
    values = [0, 1, np.nan, np.nan, 4, 5, np.nan, np.nan, np.nan, 9, 10]
    assert stretches(1, x=channel(range(11), values)) == [[[0], [1], [1], [1], [4], [5]], [[9], [10]]]


def test_the_longest_gap_can_be_set():
    assert len(stretches(1, x=channel([0, 1, 2, 8, 9], max_gap_s=6))) == 1
    assert len(stretches(1, x=channel([0, 1, 3, 4], max_gap_s=1.5))) == 2


def test_a_channel_logged_on_change_lasts_until_it_is_invalid():
    gear = channel([0, 1, 7, 8], [1, 2, np.nan, 3], max_gap_s=np.inf)
    first, second = resample({"clock": channel(range(10)), "gear": gear}, 1)
    assert first[:, 1].tolist() == [1, 2, 2, 2, 2, 2, 2]
    assert second.tolist() == [[8, 3], [9, 3]]


@pytest.mark.parametrize(
    ("channels", "message"),
    [
        ({"x": channel([0, 1], [np.nan, np.nan]), "y": channel([])}, "no valid sample of x, y"),
        ({"x": channel([0, 1]), "y": channel([5, 6])}, "never all recorded at once"),
        ({"x": channel([0, 1e9, 2e9])}, "the limit is 5,000,000"),
    ],
)
def test_what_cannot_be_resampled_is_named(channels, message):
    with pytest.raises(XilrlError, match=message):
        resample(channels, 1)


@settings(max_examples=60)
@given(
    st.lists(st.lists(st.sampled_from([0, 7, 10, 10, 10, 13, 200]), min_size=5, max_size=40), min_size=1, max_size=3),
    st.sampled_from([4, 10, 25]),
)
def test_every_value_is_the_newest_that_is_not_in_the_future(intervals, step_ms):
    # Each value is its own time, and so is the clock's, which has a sample at every possible step.
    times = [np.cumsum([0, *part]) for part in intervals]
    channels = {str(n): channel(ms / 1000, ms) for n, ms in enumerate(times)}
    tables = resample({"clock": channel(np.arange(9000) / 1000, range(9000)), **channels}, step_ms / 1000)
    assert tables[0][0, 0] == 0
    for table in tables:
        assert (np.diff(table[:, 0]) == step_ms).all()
        for now, *values in table:
            assert values == [ms[ms <= now].max() for ms in times]


@settings(max_examples=60)
@given(st.sampled_from([0, 0.3, 1.7e9]), st.sampled_from([0.01, 0.1, 0.2]), st.integers(1, 5), st.integers(2, 300))
def test_rounding_in_the_times_costs_no_sample(start_s, interval_s, stride, samples):
    times = (start_s + np.arange(samples) * interval_s).round(3)
    (table,) = resample({"x": channel(times, range(samples))}, interval_s * stride)
    assert table[:, 0].tolist() == list(range(0, samples, stride))


@settings(max_examples=60)
@given(st.lists(st.integers(5, 40), min_size=1, max_size=6), st.integers(3, 1000))
def test_no_episode_crosses_a_gap(lengths, missing):
    starts = np.cumsum([0, *lengths[:-1]]) + missing * np.arange(len(lengths))
    pieces = [list(range(start, start + length)) for start, length in zip(starts, lengths, strict=True)]
    assert [table[:, 0].tolist() for table in resample({"x": channel(np.concatenate(pieces))}, 1)] == pieces
