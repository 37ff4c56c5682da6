"""What is refused, and what is planned, before Ray starts."""

import numpy as np
import pytest

import xilrl
from tests.samples import ROOT, SLIDER, slider_config
from xilrl import XilrlError
from xilrl.config.loading import load_config
from xilrl.sweeps.folder import Sweep
from xilrl.sweeps.space import Range, parse_axis
from xilrl.sweeps.study import Study

pytestmark = pytest.mark.usefixtures("no_ray")
CRUISE = ROOT / "examples/cluster/cruise.toml"
LR = {"algorithm.lr": [0.1, 0.2]}


@pytest.mark.parametrize(
    ("given", "axis"),
    [
        ("1e-3,0.01", [0.001, 0.01]),
        ("[1, 2, 2]", [1, 2]),
        ("ppo, td3", ["ppo", "td3"]),
        ("[ppo,td3]", ["ppo", "td3"]),
        ("[16,16],[32]", [[16, 16], [32]]),
        ("{nox=1,soot=2},{nox=2}", [{"nox": 1, "soot": 2}, {"nox": 2}]),
        ("true,false", [True, False]),
        ("../a.csv,udds", ["../a.csv", "udds"]),
        ("-7..35.5", Range(low=-7, high=35.5)),
        ("1e-4..1e-2:log", Range(low=1e-4, high=1e-2, log=True)),
        (np.array([0.5, 1.5]), [0.5, 1.5]),
        (range(2), [0, 1]),
    ],
)
def test_values_are_read_as_a_user_would_type_them(given, axis):
    assert parse_axis("key", given) == axis


@pytest.mark.parametrize(
    "given", ["", "1,,2", "[]", "2..1", "0..1:log", "1..2:lin", "1..", "1..1e999", 3, [object()], range(10**12)]
)
def test_other_values_are_refused(given):
    with pytest.raises(XilrlError, match="key"):
        parse_axis("key", given)


@pytest.mark.parametrize(
    ("wishes", "complaint"),
    [
        ({}, "nothing to sweep"),
        ({"vary": {"algorithm.lrr": [1, 2]}}, "did you mean 'lr'"),
        ({"vary": {"algorithm.gamma": "0.5..1.5"}, "samples": 4}, "algorithm.gamma"),
        ({"vary": {"algorithm.td3.tau": [0.1, 0.2]}}, "changes nothing"),
        ({"vary": {"reward.distanse": [1, 2]}}, "with reward.distanse=1: .*did you mean 'distance'"),
        ({"vary": {"plant.parameters.mass": [1, 2]}}, "do not suit"),
        ({"vary": {"plant.gap.actions.sped.gain": [1, 2]}}, "did you mean 'speed'"),
        ({"vary": {"algorithm.lr": "0.1..0.2"}}, "--samples N"),
        ({"vary": LR, "samples": 0}, "--samples must be"),
        ({"vary": {f"reward.{key}": list(range(100)) for key in "abcdefgh"}}, "more than the 1000 trials"),
        ({"vary": {"algorithm.lr": "0.1..0.2"}, "samples": 501, "seeds": 2}, "more than the 1000 trials"),
        ({"vary": LR, "overrides": {"algorithm.lr": 1}}, "both varied and fixed"),
        ({"seeds": 10**9}, "--seeds must be"),
        ({"seeds": 2, "vary": {"seed": [1, 2]}}, "either as --seeds"),
        ({"vary": {"seed": [1, -2]}}, "seed"),
        ({"vary": LR, "parallel": 0}, "--parallel must be"),
        ({"vary": LR, "minions": 0}, "--minions must be"),
        ({"vary": LR, "rank_by": "nox_g"}, "no metric or reward term 'nox_g'"),
        ({"vary": LR, "require": ["return<3"]}, "NAME <= BOUND"),
        ({"vary": LR, "require": ["return<=nan"]}, "must be a number"),
        ({"vary": LR, "parent": "nowhere"}, "not a run folder"),
        ({"vary": LR, "ray": "nonsense"}, "not an address"),
        ({"vary": LR, "overrides": {"stage": "hil"}}, "never drives a rig"),
        ({"vary": {"stage": ["mil", "hil"]}}, "never drives a rig"),
        ({"vary": {"plant.name": [SLIDER, f"{SLIDER}Rig"]}}, "never drives a rig"),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_written(tmp_path, wishes, complaint):
    with pytest.raises(XilrlError, match=complaint):
        xilrl.sweep(slider_config(tmp_path), tmp_path / "sweep", **wishes)
    assert not (tmp_path / "sweep").exists()


def test_trials_without_an_end_are_refused(tmp_path):
    with pytest.raises(XilrlError, match="a trial must end"):
        xilrl.sweep(slider_config(tmp_path, stop={}), tmp_path / "sweep", seeds=2)


def test_a_grid_tries_each_distinct_config_with_each_seed(planned):
    sweep = planned(vary={"algorithm.name": "ppo,td3", "algorithm.td3.tau": "0.1,0.2", "seed": "3,7"}, config="egr")
    assert [tuple(values.values()) for values in sweep.table().settings] == [("ppo", 0.1), ("td3", 0.1), ("td3", 0.2)]
    assert list(sweep.table().trials)[:3] == ["001-seed3", "001-seed7", "002-seed3"]


def test_a_range_holds_whole_numbers_only_where_the_key_needs_them(planned):
    keys = ["reward.distance", "algorithm.epochs", "plant.gap.actions.speed.gain"]
    space = planned(vary=dict.fromkeys(keys, "1..3"), samples=4).plan().space
    assert [axis.whole for axis in space.values()] == [False, True, False]


def test_settings_that_train_on_other_roads_are_validated_on_the_same(planned):
    sweep = planned(config=CRUISE, vary={"episodes.drive_cycles": "udds,us06"}, rank_by="energy_kj")
    plan = sweep.plan()
    configs = [load_config(sweep.base_file, plan.overrides_for(values, 0)) for values in sweep.table().settings]
    assert [config.episodes.drive_cycles for config in configs] == [["udds"], ["us06"]]
    assert [config.validation.drive_cycles for config in configs] == [[str(CRUISE.with_name("errand.csv"))]] * 2
    assert plan.early_stop


@pytest.mark.parametrize("key", ["plant.parameters.cliff", "episodes.steps", "validation.episodes"])
def test_settings_that_face_different_tests_are_not_stopped_for_being_behind(planned, key):
    plan = planned(vary={key: [5, 10]}).plan()
    assert (plan.same_validation, plan.early_stop) == (False, False)


@pytest.mark.parametrize("named_by", ["config", "--set"])
def test_a_gap_can_be_varied_and_its_file_is_read_only_once(planned, tmp_path, named_by):
    (gap := tmp_path / "gap.toml").write_text("actions.speed = {gain = 0.5, lag_s = 0.2}")
    config = slider_config(tmp_path, plant={"name": SLIDER} | ({"gap": gap.name} if named_by == "config" else {}))
    overrides = {"plant.gap": gap} if named_by == "--set" else {}
    sweep = planned(config, vary={"plant.gap.actions.speed.gain": "0.8,1.2"}, overrides=overrides)
    gap.unlink()
    gaps = [sweep.run(trial).config().plant.gap for trial in iter(Study(sweep).next_trial, None)]
    assert gaps == [{"actions": {"speed": {"gain": gain, "lag_s": 0.2}}} for gain in (0.8, 1.2)]
    assert not sweep.plan().same_validation


def test_a_folder_is_used_by_one_sweep_of_a_known_version(planned, tmp_path):
    sweep = planned(seeds=2)
    with pytest.raises(XilrlError, match="already holds a sweep"):
        xilrl.sweep("egr", sweep.folder, seeds=2)
    with pytest.raises(XilrlError, match="not an empty folder"):
        xilrl.sweep("egr", tmp_path, seeds=2)
    with Sweep(sweep.folder).locked(), pytest.raises(XilrlError, match="running already"):
        xilrl.resume_sweep(sweep.folder)
    for content, complaint in (('{"version": 2}', "format version 2"), ('{"vers', "damaged")):
        (sweep.folder / "trials.json").write_text(content)
        with pytest.raises(XilrlError, match=complaint):
            xilrl.resume_sweep(sweep.folder)
