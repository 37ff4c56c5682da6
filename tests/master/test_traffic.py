import numpy as np
import pytest

from xilrl.config.loading import load_config
from xilrl.launch.spec import resolve
from xilrl.master.traffic import Traffic
from xilrl.plants.cycles.library import load_cycle
from xilrl.protocol.drive import Drive


def drives(traffic, duration_s=300.0):
    return [traffic.drive(duration_s, np.random.default_rng(seed)) for seed in range(200)]


def test_generated_drives_reach_from_jams_to_motorways():
    generated = drives(Traffic.beyond([load_cycle("wltc3b")], 6))
    speeds = [drive.speed_kmh.mean() for drive in generated]
    assert min(speeds) < 8
    assert max(speeds) > 120
    assert 0.3 < np.mean([drive.grade_percent.any() for drive in generated]) < 0.7
    assert max(np.abs(drive.grade_percent).max() for drive in generated) <= 6
    assert all(drive.speed_kmh[0] == 0 for drive in generated if drive.offset_s == 0)


@pytest.mark.parametrize(("top_kmh", "duration_s"), [(12, 60.0), (0, 30.0), (12, 0.4), (12, 7.3)])
def test_a_slow_vehicle_is_asked_for_little_more_than_its_own_cycle_does(top_kmh, duration_s):
    own = Drive(name="yard", time_s=[0, 6, 20, 26], speed_kmh=[0, top_kmh, top_kmh, 0], grade_percent=[0] * 4)
    for drive in drives(Traffic.beyond([own], None), duration_s):
        assert drive.duration_s == duration_s
        assert drive.speed_kmh.max() <= max(1.15 * top_kmh, 1)
        assert np.abs(np.diff(drive.speed_kmh)).max() <= 4.5
        assert not drive.grade_percent.any()


def test_repeats_share_their_conditions_and_no_series_shares_any_with_another():
    schedule = resolve(load_config("egr")).schedule
    training = [schedule.training_job(None, cycle, index, 1500) for cycle in range(5) for index in range(16)]
    conditions = [repr((job.scenario.drive.name, job.scenario.variation)) for job in training]
    assert conditions[::2] == conditions[1::2]
    others = [*schedule.varied_jobs(None, 0), *schedule.unseen_jobs(None, 50)]
    conditions = conditions[::2] + [repr((job.scenario.drive.name, job.scenario.variation)) for job in others]
    assert len(set(conditions)) == 40 + 24 + 50
    assert not schedule.validation_jobs(None, 0)[0].scenario.variation


def test_a_rig_is_not_varied():
    schedule = resolve(load_config("egr", {"stage": "hil"})).schedule
    scenarios = [schedule.training_job(None, 1, index, 1500).scenario for index in range(16)]
    assert {(scenario.drive.name, bool(scenario.variation)) for scenario in scenarios} == {("wltc3b", False)}
    assert schedule.varied_jobs(None, 0) == []
