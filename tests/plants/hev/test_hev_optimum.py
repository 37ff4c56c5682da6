import itertools

import numpy as np
import pytest

from tests.plants.hev.hev_drives import cached_drive, drive, optimum, ramp, random_torques
from xilrl.errors import XilrlError
from xilrl.plants.cycles.library import BUILT_IN_CYCLES, load_cycle
from xilrl.plants.hev.optimum import least_fuel
from xilrl.plants.hev.plant import HevPlant


@pytest.mark.parametrize("cycle", BUILT_IN_CYCLES)
def test_nothing_beats_the_optimum(cycle):
    best = optimum(cycle)
    assert best.grid_error_l < 5e-4 * best.fuel_l
    logs = [cached_drive(cycle, controller) for controller in ("reference", "greedy", -50, 0, 10, 200)]
    logs += [drive(cycle, random_torques(cycle, 0, hold_s)) for hold_s in (1, 20)]
    jitter = np.random.default_rng(0).uniform(0, 0.2, len(best.motor_torque_nm))
    logs.append(drive(cycle, best.motor_torque_nm + jitter))
    assert min(log.metrics["fuel_l"] for log in logs) > best.fuel_l - best.grid_error_l


@pytest.mark.parametrize("cycle", BUILT_IN_CYCLES)
def test_the_plant_reaches_the_optimum_with_its_actions(cycle):
    best = optimum(cycle)
    log = drive(cycle, best.motor_torque_nm)
    assert log.metrics["fuel_l"] == pytest.approx(best.fuel_l, abs=best.grid_error_l)
    np.testing.assert_allclose(log.after["charge"], best.charge_percent[1:])
    assert -50 <= best.motor_torque_nm.min() <= best.motor_torque_nm.max() <= 200


@pytest.mark.parametrize("cycle", BUILT_IN_CYCLES)
def test_ending_high_or_low_does_not_pay(cycle):
    """The solver knows the correction and may end at any charge."""
    assert optimum(cycle).charge_percent[-1] == pytest.approx(60, abs=0.2)


def test_the_solver_exploits_a_correction_that_can_be_gamed():
    plant = HevPlant(charge_price={"deficit": 1, "surplus": 1})
    assert least_fuel(plant, load_cycle("town"), charge_steps=200).charge_percent[-1] < 45


def test_a_finer_grid_stays_within_the_grid_error():
    best, finer = optimum("us06"), least_fuel(HevPlant(), load_cycle("us06"), charge_steps=4000, torque_steps=48)
    assert finer.fuel_l == pytest.approx(best.fuel_l, abs=best.grid_error_l)


def test_against_brute_force():
    short = ramp([0, 1, 2, 3, 4], [30, 35, 36, 30, 30])
    best = least_fuel(HevPlant(), short)
    sequences = itertools.product([-50, 0, 20, 50, 200], repeat=3)
    least = min(drive(short, [first, second, 0, last]).metrics["fuel_l"] for first, second, last in sequences)
    assert best.fuel_l - best.grid_error_l <= least < 1.02 * best.fuel_l


def test_too_coarse_a_grid_is_refused():
    with pytest.raises(XilrlError, match="4 or more"):
        least_fuel(HevPlant(), load_cycle("town"), torque_steps=3)


@pytest.mark.parametrize("cycle", BUILT_IN_CYCLES)
def test_the_reference_is_well_tuned(cycle):
    metrics = cached_drive(cycle, "reference").metrics
    assert metrics["fuel_l"] < 1.005 * optimum(cycle).fuel_l
    assert metrics["charge_deviation_percent"] < 10
