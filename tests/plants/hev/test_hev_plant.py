import math
import subprocess
import sys

import numpy as np
import pytest

from tests.plants.hev.hev_drives import cached_drive, drive, ramp, random_torques
from xilrl.errors import XilrlError
from xilrl.minion.rollout import run_job
from xilrl.plants.cycles.library import BUILT_IN_CYCLES, load_cycle
from xilrl.plants.hev.parameters import Battery
from xilrl.plants.hev.plant import HevPlant
from xilrl.protocol.job import Job, Scenario

RPM = math.pi / 30
GEAR_RATIOS = np.array([4.212, 2.637, 1.8, 1.386, 1, 0.772]) * 3.32
A, B, C, D, E = range(1, 6)
CRUISE = ramp([0, 3], [80, 80])
CRUISE_TORQUE_NM = (0.01 * 1623 * 9.81 + 0.6 * 0.25 * 2.46 * (80 / 3.6) ** 2) * 0.327


def axle_torques(log):
    motor = log.after["motor_torque_nm"]
    front = log.after["engine_torque_nm"] * GEAR_RATIOS[log.before["gear"].astype(int) - 1] * 0.93
    return front, motor * 4 * np.where(motor > 0, 0.97, 1 / 0.97)


def mean_speed(log):
    return (log.before["vehicle_speed"] + log.after["vehicle_speed"]) / 2 / 3.6


@pytest.mark.parametrize(
    ("torque", "mode", "motor_nm"),
    [(0, A, 0), (200, B, CRUISE_TORQUE_NM / 4 / 0.97), (10, C, 10), (-30, E, -30)],
)
def test_each_driving_mode_meets_the_demand(torque, mode, motor_nm):
    log = drive(CRUISE, torque)
    assert (log.after["mode"] == mode).all()
    np.testing.assert_allclose(log.after["motor_torque_nm"], motor_nm)
    np.testing.assert_allclose(sum(axle_torques(log)), CRUISE_TORQUE_NM)
    assert (np.sign(log.before["charge"] - log.after["charge"]) == np.sign(motor_nm)).all()


def test_the_engine_idles_while_the_motor_drives():
    electric, standing = drive(CRUISE, 200), drive(ramp([0, 3], [0, 0]), -50)
    np.testing.assert_allclose(electric.after["engine_speed_rpm"], 750)
    assert electric.metrics["uncorrected_fuel_l"] == standing.metrics["uncorrected_fuel_l"] > 0
    assert standing.metrics["final_charge_percent"] == 60


@pytest.mark.parametrize("torque", [-50, 0, 200])
def test_regeneration_follows_its_rule_whatever_the_action(torque):
    log = drive(ramp([0, 20], [60, 0]), torque)
    fast, crawling = mean_speed(log) > 10 / 3.6, mean_speed(log) < 5 / 3.6
    front, rear = axle_torques(log)
    assert (log.after["mode"][fast] == D).all()
    np.testing.assert_allclose(rear[fast], 0.7 * log.before["wheel_torque"][fast])
    assert crawling.any()
    assert not rear[crawling].any()
    assert not front.any()


@pytest.mark.parametrize("cycle", ["udds", "us06"])
def test_energy_balance(cycle):
    log = drive(cycle, random_torques(cycle, 0, hold_s=3) - 60)
    speed, (front, rear) = mean_speed(log), axle_torques(log)

    # The axles and the friction brakes pay for the road load and the kinetic energy, at each step.
    brakes = front + rear - log.before["wheel_torque"]
    pulling = log.before["wheel_torque"] > 0
    np.testing.assert_allclose(brakes[pulling], 0, atol=1e-9)
    assert (brakes > -1e-9).all()
    before, after = log.before["vehicle_speed"] / 3.6, log.after["vehicle_speed"] / 3.6
    road = (0.01 * 1623 * 9.81 + 0.6 * 0.25 * 2.46 * before**2) * speed
    kinetic = (1623 + 45) * (after**2 - before**2) / 2
    np.testing.assert_allclose((front + rear - brakes) / 0.327 * speed, road + kinetic, atol=1e-6)

    # No converter makes energy.
    shaft = log.after["engine_torque_nm"] * log.after["engine_speed_rpm"] * RPM
    terminals = log.after["battery_power_kw"] * 1000
    assert (front / 0.327 * speed <= shaft).all()
    assert (shaft < 0.34 * log.after["fuel_g_s"] * 43_000).all()
    assert (rear / 0.327 * speed <= terminals).all()

    # What the cells lose goes to the terminals and into heat.
    charges = np.linspace(60, log.metrics["final_charge_percent"], 200)
    volts = 72 * np.interp(charges, np.arange(0, 101, 10), Battery().cell_open_circuit_v)
    released = -np.trapezoid(volts, charges) / 100 * 5.3 * 3600
    heat = 0.18 * log.after["battery_current_a"] ** 2
    assert released == pytest.approx((terminals + heat).sum(), abs=0.02 * heat.sum())
    assert log.metrics["uncorrected_fuel_l"] == pytest.approx(log.after["fuel_g_s"].sum() / 745)


ROUGH_DRIVES = {
    "us06": load_cycle("us06"),
    "impossible": ramp([0, 1, 200, 201, 210, 211, 240], [0, 300, 300, 0, 0, 90, 0]),
    "climb": ramp([0, 20, 200, 220], [0, 130, 130, 0], 25),
    "descent": ramp([0, 20, 200, 220, 240], [0, 100, 100, 0, 0], -12),
}


@pytest.mark.parametrize("cycle", ROUGH_DRIVES)
@pytest.mark.parametrize("actions", ["low", "high", "swinging", "wild"])
def test_limits_hold_under_any_actions(cycle, actions):
    wild = np.random.default_rng(1).choice([-1e9, -50, 0, 1e-300, 200, np.inf, -np.inf, np.nan], 600)
    torques = {"low": -50, "high": 200, "swinging": np.tile(np.repeat([-50, 200], 100), 3), "wild": wild}
    log = drive(ROUGH_DRIVES[cycle], torques[actions])
    after = log.after

    def within(values, low, high):
        return ((values >= low - 1e-6) & (values <= high + 1e-6)).all()

    assert np.isfinite([*after.values()]).all()
    assert np.isfinite([*log.metrics.values()]).all()
    assert within(after["charge"], 40, 80)
    assert within(after["battery_current_a"], -100, 140)
    assert within(after["battery_voltage"], 72 * 2.8, 72 * 4.2 + 0.5)
    assert within(after["motor_torque_nm"], -200, 200)
    assert within(after["motor_torque_nm"] * mean_speed(log) * 4 / 0.327, -30_000, 30_000)
    assert within(after["engine_speed_rpm"], 750, 5068.6)
    assert within(after["engine_torque_nm"], 0, np.interp(after["engine_speed_rpm"], [750, 1964.3], [100.1, 182]))
    assert within(after["engine_torque_nm"] * after["engine_speed_rpm"] * RPM, 0, 92_900)
    pulling = log.before["wheel_torque"] > 0
    np.testing.assert_allclose(sum(axle_torques(log))[pulling], log.before["wheel_torque"][pulling], atol=1e-6)


def test_constant_actions_reach_the_ends_of_the_battery():
    assert cached_drive("udds", 200).after["charge"].min() == pytest.approx(40)
    assert cached_drive("udds", -50).after["charge"].max() == pytest.approx(80)


def test_a_weak_battery_holds_the_motor_back():
    current = drive("us06", 200, battery={"discharge_limit_a": 20, "charge_limit_a": 10}).after["battery_current_a"]
    assert (current.min(), current.max()) == pytest.approx((-10, 20), abs=1e-3)


@pytest.mark.parametrize("cycle", BUILT_IN_CYCLES)
def test_the_car_follows_the_cycle_alike_under_all_controllers(cycle):
    log, wanted = cached_drive(cycle, "reference"), load_cycle(cycle)
    assert np.abs(log.after["vehicle_speed"] - wanted.speed_kmh[1:]).max() < 2
    assert log.metrics["speed_error_kmh"] < 0.02
    assert log.metrics["distance_km"] == pytest.approx(wanted.distance_km, rel=1e-3)
    assert log.metrics["duration_s"] == wanted.duration_s
    for torque in (-50, 200):
        np.testing.assert_array_equal(cached_drive(cycle, torque).after["vehicle_speed"], log.after["vehicle_speed"])


def test_a_cycle_beyond_the_car_shows_in_the_speed_error():
    assert drive(ROUGH_DRIVES["climb"], 0).metrics["speed_error_kmh"] > 20


def episode(seed, purpose):
    scenario = Scenario(seed=seed, purpose=purpose, drive=load_cycle("udds").segment(200, 300))
    return run_job(HevPlant(), Job(id="test", policy=None, scenario=scenario, max_steps=1000))


def test_one_seed_gives_one_episode():
    first, again, other = episode(1, "train"), episode(1, "train"), episode(2, "train")
    assert (first.steps, first.ending) == (300, "truncated")
    assert first.fits(HevPlant.signature)
    np.testing.assert_array_equal(first.observations, again.observations)
    np.testing.assert_array_equal(first.terms, again.terms)
    assert first.observations[0, 1] != other.observations[0, 1]


def test_only_training_starts_away_from_the_target():
    charges = {
        purpose: [episode(seed, purpose).observations[0, 1] for seed in range(30)] for purpose in ("train", "validate")
    }
    assert set(charges["validate"]) == {60}
    assert 52 <= min(charges["train"]) < 55 < 65 < max(charges["train"]) <= 68


def test_stepping_past_the_end_changes_nothing():
    plant = HevPlant()
    plant.reset(Scenario(drive=CRUISE))
    assert [plant.step([10]).ending for _ in range(4)] == [None, None, "truncated", "truncated"]
    assert plant.metrics() == drive(CRUISE, 10).metrics


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"motor": {"rated_power": 20}}, "did you mean 'rated_power_kw'"),
        ({"battery": {"target_percent": 90}}, "target_percent < highest_percent"),
        ({"battery": {"cell_highest_v": 4}}, "cell_open_circuit_v must lie between"),
        ({"vehicle": {"gear_ratios": [1, 2, 3, 4, 5, 6]}}, "must fall"),
        ({"engine": {"idle_rpm": 2500}}, "idle_rpm < peak_torque_rpm"),
        ({"charge_price": {"surplus": 4}}, "cannot exceed"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(XilrlError, match=message):
        HevPlant(**parameters)


def test_reading_the_signature_does_not_import_numba():
    code = "import sys, xilrl.plants.hev.plant as hev; hev.HevPlant(); sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
