import pytest

from xilrl.minion.rigs.virtual.diesel import EXCESSIVE_EGR, STALL, Diesel
from xilrl.minion.rigs.virtual.gap import Gap
from xilrl.plants.cycles.library import load_cycle
from xilrl.protocol.job import Scenario

IDEAL = {"dead_time_s": 0.0, "stiction_percent": 0.0, "backlash_percent": 0.0, "offset_percent": 0.0}


def diesel(start_s=0, **gap):
    return Diesel(Gap.of(gap), Scenario(drive=load_cycle("wltc3b").segment(start_s, 1800)))


def travel(moves, **valve):
    """How far the valve has come after `moves`, which are pairs of ticks and velocity."""
    car = diesel(valve=IDEAL | valve, bus={"delay_s": 0.0})
    car.run(25, -50.0)
    car.run(100, 0.0)
    start = car.sensed[-1]
    for ticks, velocity in moves:
        car.run(ticks, velocity)
    return car.sensed[-1] - start


def drive(car, steps, velocity=None):
    codes = set()
    for _ in range(steps):
        car.run(10, velocity)
        codes.add(car.sample())
    return codes - {0}


def test_dead_time_stiction_and_backlash():
    nudge = [(10, 10.0), (100, 0.0)]
    assert travel(nudge) == pytest.approx(2, abs=0.01)
    assert travel(nudge, stiction_percent=4.5) == pytest.approx(0, abs=0.01)
    assert travel(nudge, backlash_percent=1.5) == pytest.approx(0.5, abs=0.01)
    assert travel([(5, 50.0)], dead_time_s=0.1) == pytest.approx(0, abs=0.01)
    assert travel([(5, 50.0)]) > 1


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
