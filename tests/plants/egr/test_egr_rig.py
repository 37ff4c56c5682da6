import pytest

from xilrl.plants.cycles.library import load_cycle
from xilrl.plants.egr.gap import DieselGap
from xilrl.plants.egr.rig import EXCESSIVE_EGR, STALL, DieselRig
from xilrl.protocol.job import Scenario

IDEAL = {"dead_time_s": 0.0, "stiction_percent": 0.0, "backlash_percent": 0.0, "offset_percent": 0.0}


def diesel(start_s=0, **gap):
    car = DieselRig(DieselGap.of(gap))
    car.reset(Scenario(drive=load_cycle("wltc3b").segment(start_s, 1800)))
    return car


def travel(moves, **valve):
    """How far the valve has come after `moves`, which are pairs of steps and velocity."""
    exact = {"valve_position": {"noise": 0.0}}
    car, positions = diesel(valve=IDEAL | valve, bus={"delay_s": 0.0}, sensors=exact), []
    for steps, velocity in [(3, -50.0), (10, 0.0), *moves]:
        positions.append([car.step([velocity]) for _ in range(steps)][-1].observations[-1])
    return positions[-1] - positions[1]


def drive(car, steps, velocity=None):
    taken = (car.step_by_itself() if velocity is None else car.step([velocity]) for _ in range(steps))
    return {car.code for step in taken if step.ending == "failed"}


def test_dead_time_stiction_and_backlash():
    nudge = [(1, 10.0), (10, 0.0)]
    assert travel(nudge) == pytest.approx(2, abs=0.01)
    assert travel(nudge, stiction_percent=4.5) == pytest.approx(0, abs=0.01)
    assert travel(nudge, backlash_percent=1.5) == pytest.approx(0.5, abs=0.01)
    assert travel([(1, 50.0)], dead_time_s=0.2) == pytest.approx(0, abs=0.01)
    assert travel([(1, 50.0)]) > 1


@pytest.mark.parametrize(
    ("gap", "metric"),
    [({"ageing": {"cooler_fouling": 0.6}}, "nox_g"), ({"ageing": {"turbo_wear": 0.3}}, "boost_error_kpa")],
)
def test_ageing_makes_it_worse(gap, metric):
    cars = [diesel(1200), diesel(1200, **gap)]
    for car in cars:
        drive(car, 1000)
    assert cars[1].metrics()[metric] > 1.02 * cars[0].metrics()[metric]


def test_an_open_valve_sets_trouble_codes():
    assert drive(diesel(), 500, 50.0) & {EXCESSIVE_EGR, STALL}


def test_the_series_ecu_is_frozen():
    car = diesel()
    assert not drive(car, 9000)
    assert (car.metrics()["nox_g"], car.metrics()["soot_g"]) == pytest.approx((10.45, 1.099), rel=2e-3)
