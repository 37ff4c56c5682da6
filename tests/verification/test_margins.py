import numpy as np
import pytest

from tests.autotune.loops import Selector
from tests.verification.linear_loop import Jacket, analytic_margins
from xilrl.launch.evaluator import drive
from xilrl.protocol.job import Job, Scenario
from xilrl.verification.margins import Loop
from xilrl.verification.oscillation import oscillating_steps

STEPS = np.arange(200.0)


def loop_of(plant, policy=None):
    jobs = [Job(id="a", policy=None, scenario=Scenario(seed=seed), max_steps=plant.episode_steps) for seed in (0, 1)]
    return Loop(plant, jobs, drive, policy, plant.signature, plant.signature.reward_factors({}))


def oscillating(values, baseline=None):
    return oscillating_steps(Jacket.signature, values[:, None], None if baseline is None else baseline[:, None])


@pytest.mark.parametrize("gain", [4, 2, 0.6])
def test_the_delay_margin_lies_a_little_below_the_analytic_one(gain):
    margin = loop_of(Jacket(gain)).delay_margin()
    assert 0.6 <= margin.survived / analytic_margins(gain)[0] <= 1
    assert margin.lost.loss == "oscillates"


def test_a_gain_error_scales_the_movement_and_does_not_shift_the_action_out_of_its_range():
    low, high = loop_of(Jacket(4)).gain_margins()
    assert 0.8 <= high.survived / analytic_margins(4)[1] <= 1
    assert (low.survived, low.lost) == (0.5, None)


def test_a_plant_that_trips_first_is_lost_by_that():
    lost = loop_of(Jacket(2, trip=1.2)).delay_margin().lost
    assert (lost.loss, lost.mean_return) == ("fails", None)


def test_a_set_point_that_oscillates_is_no_oscillation_of_the_loop():
    assert loop_of(Jacket(2, wave=60)).delay_margin().survived >= 2


def test_a_discrete_action_is_delayed_by_whole_steps_and_lost_when_that_makes_it_useless():
    class Knowing(Selector):
        def reference(self):
            return [5 if self.shown < 0 else 3, self.shown / 2]

    margin = loop_of(Knowing()).delay_margin()
    assert (margin.survived, margin.lost.value, margin.lost.loss) == (0, 1, "loses half its benefit")


@pytest.mark.parametrize("period", [2, 3, 7.3, 31])
def test_a_lasting_oscillation_is_found_on_a_drift(period):
    assert oscillating(0.02 * STEPS + np.cos(2 * np.pi * STEPS / period)) > 0.8 * len(STEPS)


def test_ringing_steps_noise_and_what_the_baseline_has_too_are_none():
    wave, rng = np.cos(2 * np.pi * STEPS / 10), np.random.default_rng(0)
    assert not oscillating(4 * wave * 0.5 ** (STEPS / 10))
    assert not oscillating(np.repeat(rng.uniform(-4, 4, 4), 50))
    assert not oscillating(rng.normal(size=200))
    assert not oscillating(wave, 0.5 * wave)
