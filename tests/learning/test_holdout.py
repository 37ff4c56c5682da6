import numpy as np
import pytest

from tests.slider import SIGNATURE
from xilrl import Bound, Condition
from xilrl.errors import XilrlError
from xilrl.learning.examples import examples_of, implausible_inputs, within_range
from xilrl.learning.holdout import action_errors, split
from xilrl.measurements.recordings.recording import Recording, recorded_episode


def recording(positions, speeds=None):
    positions = np.array(positions, float)[:, None]
    speeds = np.zeros_like(positions) if speeds is None else np.array(speeds, float)[:, None]
    return Recording("log", [recorded_episode(positions, speeds, 0.1)])


def numbered(*lengths):
    """Examples whose input is their number."""
    ends = np.cumsum(lengths)
    return [
        examples_of(recording(2 * np.arange(end - n, end)), SIGNATURE) for end, n in zip(ends, lengths, strict=True)
    ]


def test_whole_recordings_are_held_out_and_no_step_has_two_roles():
    parts = split(list("abcdefghij"), numbered(*[100] * 10), 0.2, seed=1)
    held = ["abcdefghij".index(name) for name in parts.held_out_names]
    assert parts.held_out.inputs.ravel().tolist() == [100 * n + step for n in held for step in range(100)]
    assert (parts.fitted.steps, parts.choosing.steps, parts.held_out.steps) == (720, 80, 200)
    assert sorted(np.concatenate([part.inputs.ravel() for part in parts[:3]])) == list(range(1000))


def test_the_long_recording_is_the_one_that_is_fitted():
    assert {split(["long", "short"], numbered(900, 700), 0.2, seed).held_out_names[0] for seed in range(6)} == {"short"}


def test_of_a_single_recording_the_end_is_held_out():
    assert split(["a"], numbered(100), 0.2, 0).held_out.inputs.ravel().tolist() == list(range(80, 100))


def test_too_few_steps_are_refused():
    with pytest.raises(XilrlError, match="49 usable steps"):
        split(["a"], numbered(49), 0.2, 0)


def test_errors_are_in_the_actions_unit():
    parts = split(["a"], [examples_of(recording(np.zeros(100), [1] * 80 + [0, -2] * 10), SIGNATURE)], 0.2, 0)
    (error,) = action_errors(parts, np.zeros((20, 1), np.float32), SIGNATURE)
    assert (error.rmse, error.mae, error.rmse_of_mean, error.mae_of_mean) == pytest.approx((2**0.5, 1, 5**0.5, 2))


def test_actions_outside_their_range():
    recordings = [recording([0, 0, 0], [1, 2.01, 3])]
    with pytest.raises(XilrlError, match="speed runs from 1 to 3 m/s, outside -2 to 2 in 1 of 3 steps"):
        within_range(recordings, SIGNATURE, "refuse")
    for choice, shares, word in (("clip", [0.5, 1, 1], "clipped"), ("drop", [0.5, 1], "dropped")):
        (examples,), (note,) = within_range(recordings, SIGNATURE, choice)
        assert examples.shares.ravel().tolist() == shares
        assert word in note


def test_a_signal_that_is_mostly_out_of_range_is_noted():
    assert "position is outside -2 to 2 m in 98%" in implausible_inputs(numbered(100)[0], SIGNATURE)[0]


def test_examples_know_where_the_bounds_are():
    when = (Condition(signal="position", above=0),)
    signature = SIGNATURE.replace(
        actions=(SIGNATURE.actions[0].replace(rate_limit=0.1),),
        bounds=(Bound(action="speed", side="upper", offset=2, gains={"position": -1}, when=when),),
    )
    examples = examples_of(recording([-1, 1, 2]), signature)
    assert (examples.lowest.ravel().tolist(), examples.highest.ravel().tolist()) == ([-1, -1, -1], [1, 0.5, 0])
