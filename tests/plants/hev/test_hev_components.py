import math

import numpy as np
import pytest

from xilrl.plants.hev import battery
from xilrl.plants.hev.engine import fuel_flow, full_load_torque
from xilrl.plants.hev.motor import electric_power, torque_limit
from xilrl.plants.hev.parameters import HevParameters
from xilrl.plants.hev.state import blank_memory

RPM = math.pi / 30
P = blank_memory(HevParameters())[0]["parameters"]


def bsfc(rpm, torque):
    return fuel_flow(P["engine"], rpm * RPM, torque) * 3.6e9 / (torque * rpm * RPM)


def test_full_load_curve_has_the_published_corners():
    assert full_load_torque(P["engine"], 1964.3 * RPM) == pytest.approx(182)
    assert full_load_torque(P["engine"], 5000 * RPM) * 5000 * RPM == pytest.approx(92_900)
    assert full_load_torque(P["engine"], 1200 * RPM) < 150
    assert full_load_torque(P["engine"], 5100 * RPM) == full_load_torque(P["engine"], 700 * RPM) == 0


@pytest.mark.parametrize(("bmep_bar", "measured"), [(1, 558), (2, 382), (4, 284), (8, 245), (10, 256)])
def test_fuel_map_is_near_a_measured_petrol_engine(bmep_bar, measured):
    """ADVISOR's Saturn 1.9 L at 2500 rpm, which drives no accessories."""
    assert bsfc(2500, bmep_bar * 1e5 * 1.5e-3 / (4 * math.pi)) == pytest.approx(measured, rel=0.12)


def test_best_consumption_is_that_of_the_papers_map():
    best = min(bsfc(rpm, torque) for rpm in range(2000, 4800, 200) for torque in range(20, 182, 10))
    assert best == pytest.approx(255, rel=0.02)


def test_motor_has_the_published_corners():
    assert torque_limit(P["motor"], 0.0) == torque_limit(P["motor"], 1432 * RPM) == 200
    assert torque_limit(P["motor"], 3000 * RPM) * 3000 * RPM == pytest.approx(30_000)


@pytest.mark.parametrize(("rpm", "torque", "measured"), [(2500, 50, 0.9), (2500, 5, 0.8), (500, 95, 0.76)])
def test_motor_efficiency_is_near_a_measured_machine(rpm, torque, measured):
    """ADVISOR's 30 kW Prius motor."""
    shaft = torque * rpm * RPM
    drawn = electric_power(P["motor"], rpm * RPM, float(torque))
    assert shaft / drawn == pytest.approx(measured, abs=0.03)
    assert electric_power(P["motor"], rpm * RPM, -float(torque)) + shaft == pytest.approx(drawn - shaft)


def test_battery_by_hand():
    pack = P["battery"]
    voltages = [battery.open_circuit_voltage(pack, charge) for charge in (0.0, 0.55, 1.0)]
    np.testing.assert_allclose(voltages, 72 * np.array([2.8, 3.77, 4.2]))
    # 100 A through 0.18 ohm cost 18 V.
    assert battery.current_for(pack, 270.0, 252.0 * 100) == pytest.approx(100)
    assert battery.current_for(pack, 270.0, -288.0 * 100) == pytest.approx(-100)
    assert battery.charge_after(pack, 0.6, 53.0) == pytest.approx(0.6 - 1 / 360)
