import numpy as np
import pytest

from tests.plants.hev.hev_drives import cached_drive, drive, optimum, ramp
from xilrl.plants.cycles.library import BUILT_IN_CYCLES


@pytest.mark.parametrize("cycle", BUILT_IN_CYCLES)
def test_greed_comes_near_the_optimum(cycle):
    metrics = cached_drive(cycle, "greedy").metrics
    assert metrics["fuel_l"] < 1.01 * optimum(cycle).fuel_l
    assert metrics["charge_deviation_percent"] < 10


@pytest.mark.parametrize("controller", ["greedy", "reference"])
@pytest.mark.parametrize("kmh", [20, 30, 50])
def test_slow_cruising_does_not_empty_the_battery(controller, kmh):
    assert 6 < drive(ramp([0, 500], [kmh, kmh]), controller).metrics["charge_deviation_percent"] < 10


@pytest.mark.parametrize("cycle", BUILT_IN_CYCLES)
def test_savings_add_up_to_the_corrected_fuel(cycle):
    logs = [cached_drive(cycle, controller) for controller in ("reference", "greedy", -50, 0, 200)]
    assert np.ptp([log.after["fuel_saving"].sum() + 745 * log.metrics["fuel_l"] for log in logs]) < 1e-6


def test_return_ranks_charge_sustaining_controllers_as_fuel_does():
    logs = [drive("udds", "reference", reference={"discharge_factor": factor}) for factor in (2.9, 3, 3.1, 3.3)]
    logs += [cached_drive("udds", "greedy"), drive("udds", optimum("udds").motor_torque_nm)]
    by_return = sorted(logs, key=lambda log: -log.rewards.sum())
    fuels = [log.metrics["fuel_l"] for log in by_return]
    assert fuels == sorted(set(fuels))


def test_little_of_the_cycle_is_left_in_the_reward():
    log = cached_drive("wltc3b", "greedy")
    assert log.rewards.std() < 0.1 * log.after["fuel_g_s"].std()


def test_correction_by_hand():
    grams_per_point = 0.01 * 5.3 * 3600 * 72 * 3.81 / 43_000
    for torque, price in ((200, 3.15), (-50, 2.7)):
        metrics = drive(ramp([0, 10], [80, 80]), torque).metrics
        points = metrics["final_charge_percent"] - 60
        credit_g = (price - 0.015 * points / 2) * points * grams_per_point
        assert metrics["fuel_l"] == pytest.approx(metrics["uncorrected_fuel_l"] - credit_g / 745)
        assert metrics["charge_deviation_percent"] == pytest.approx(abs(points))


def test_terms_on_the_charge_and_the_papers_reward():
    after = cached_drive("udds", 200).after
    deviation = np.abs(after["charge"] - 60)
    inside = deviation <= 10
    assert 0 < inside.sum() < len(inside)
    np.testing.assert_allclose(after["charge_excess"], np.where(inside, 0, deviation - 10))
    np.testing.assert_allclose(after["charge_drift"].cumsum(), np.maximum(deviation - 7, 0) ** 2, atol=1e-9)
    np.testing.assert_allclose(after["charge_in_band"], deviation * inside)
    np.testing.assert_allclose(after["charge_out_of_band"], deviation * ~inside)
    assert (after["step"] == 1).all()
    gallons_per_s = after["battery_power_kw"] / 3600 / 33.7
    np.testing.assert_allclose(after["equivalent_fuel"], after["fuel_g_s"] + gallons_per_s * 3.785412 * 745)
