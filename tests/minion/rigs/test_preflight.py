import numpy as np
import pytest

from xilrl import XilrlError
from xilrl.minion.rigs.probe import fit_response


def test_without_actuate_nothing_is_written_or_permitted(bench, policy_on):
    rig = bench(policy_on)
    assert all(finding.passed for finding in rig.check(actuate=False).values())
    assert rig.writes == 0
    with pytest.raises(XilrlError, match="--actuate"):
        rig.bridge(approved=False)


@pytest.mark.parametrize("steps", [0, 1, 2])
def test_it_finds_the_delay(bench, policy_on, steps):
    rig = bench(policy_on, {"bus": {"delay_s": 0.2 * steps}})
    assert rig.check()["valve_velocity"].text.endswith(f"the right way; delay {steps} steps")
    rig.bridge(approved=False).close()


@pytest.mark.parametrize(
    ("gap", "complaint"),
    [
        ({"bus": {"swapped_sign": True}}, "sign is swapped; delay 0"),
        ({"bus": {"delay_s": 0.6}}, "delay 3 steps, more than"),
        ({"valve": {"stiction_percent": 200.0}}, "does not respond"),
    ],
)
def test_a_bad_actuator_withdraws_the_permission(bench, policy_on, gap, complaint):
    rig = bench(policy_on, gap)
    rig.bridge().close()
    assert complaint in rig.check()["valve_velocity"].text
    with pytest.raises(XilrlError, match="--actuate"):
        rig.bridge(approved=False)


def test_a_slow_watchdog_fails_before_anything_is_moved(bench, policy_on):
    rig = bench(policy_on)
    rig.machine._watchdog._sample_time_us = 300_000
    rig.machine._watchdog.restart()
    assert not rig.check()["takeover"].passed
    assert rig.when("released", "timed_out")["commands"] == [0, 0]


@pytest.mark.parametrize(
    ("arguments", "subject"),
    [
        ({"changes": {"observations.boost.high": 50}}, "signals"),
        ({"changes": {"observations.gear.frozen_after": 3}}, "signals"),
        ({"rate": 2.0}, "sample rate"),
    ],
)
def test_a_rig_that_looks_wrong_is_not_actuated(bench, arguments, subject):
    rig = bench(**arguments)
    assert not rig.check()[subject].passed
    assert rig.writes == 0


def test_the_fit_tells_two_position_actuators_apart():
    rng = np.random.default_rng(0)
    applied = rng.normal(size=(80, 2))
    signal = np.concatenate([[0, 0, 0], -applied[:-2, 1]]) + np.concatenate([[0], applied[:, 0]])
    signal += rng.normal(0, 0.05, 81)
    assert [fit_response(applied, action, signal) for action in (0, 1)] == [(1, 0), (-1, 2)]
    assert fit_response(applied, 0, rng.normal(size=81)) is None
