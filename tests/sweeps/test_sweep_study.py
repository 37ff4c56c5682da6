"""A sweep's decisions and its ranking, with trials that only report made-up figures."""

import csv
import math
import shutil
from statistics import median

import pytest

import xilrl
from tests.made_up_runs import made_up_run
from tests.samples import ROOT, SIGNATURE, slider_config, slider_episode
from xilrl import RunStoppedError
from xilrl.cli.sweep_display import Sweeping
from xilrl.config.loading import load_config
from xilrl.launch.new_run import prepare
from xilrl.runs.folder import Launch
from xilrl.runs.score import Score
from xilrl.sweeps.objective import Objective
from xilrl.sweeps.results import conclude
from xilrl.sweeps.study import Study

CRUISE = ROOT / "examples/cluster/cruise.toml"


def play(sweep, figures_of, reference=None, most=math.inf):
    """Run trials one after the other. Each is led by a new study, as if the sweep had been killed in between."""
    while most > 0 and (trial := (study := Study(sweep)).next_trial()):
        figures = figures_of(sweep.table().settings[trial.setting - 1], trial.seed)
        report = trial.replace(validated=True, figures=figures, reference=reference or {})
        if all(study.hear(report.replace(share_done=share)) for share in (0.1, 0.4, 0.7)):
            study.hear(report.replace(share_done=1, state="finished"))
        most -= 1
    return xilrl.sweep_status(sweep.folder)


def by_epochs(table):
    """Returns from a table with a row for each number of epochs and a column for each seed."""

    def figures(values, seed):
        value = table[values["algorithm.epochs"] - 1][seed]
        return {} if value is None else {"return": value}

    return figures


def verdicts(ranking):
    return [(standing.setting, standing.remark) for standing in ranking.standings]


def test_a_trial_is_measured_on_the_common_reward_and_only_by_a_complete_validation():
    objective, own_factors = Objective.read("return", [], {"distance": 2.0}), SIGNATURE.reward_factors({"distance": 0})
    assert objective.measure(Score.of([slider_episode((1, 2, 3))], own_factors, SIGNATURE), SIGNATURE) == {
        "return": -12
    }
    assert objective.measure(Score.of([slider_episode((1,), "failed")], own_factors, SIGNATURE), SIGNATURE) == {}


@pytest.mark.parametrize(("rank_by", "merit"), [("return", 2), ("min:return", -2), ("nox_g", -3), ("max:nox_g", 3)])
def test_returns_count_upwards_and_metrics_downwards(rank_by, merit):
    assert Objective.read(rank_by, [], {}).merit({"return": 2, "nox_g": 3}) == merit


def test_settings_rank_by_their_median_seed_and_behind_all_that_never_failed(planned):
    table = [(-9, -1, -8), (-4, -6, -5), (-1, None, -1), (None, None, None)]
    sweep = planned(vary={"algorithm.epochs": [1, 2, 3, 4]}, seeds=3, early_stop=False)
    ranking = play(sweep, by_epochs(table))
    assert verdicts(ranking) == [(2, ""), (1, ""), (3, "no result from 1 of 3 seeds"), (4, "no complete validation")]
    assert ranking.winner.figures["return"] == (-5, -6, -4)
    assert [rival.setting for rival in ranking.close_rivals] == [1]
    assert ranking.typical_trial(ranking.winner).name == "002-seed2"


def test_a_setting_is_stopped_as_a_whole_once_two_seeds_are_behind_three_rivals(planned):
    table = [(-9, -9, -9), (-2, -2, -2), (-3, -3, -3), (-8, -7, 0), (-8, -1, -9)]
    sweep = planned(vary={"algorithm.epochs": [1, 2, 3, 4, 5]}, seeds=3)
    ranking = play(sweep, by_epochs(table))
    assert verdicts(ranking) == [(2, ""), (3, ""), (5, ""), (1, ""), (4, "stopped early")]
    stopped = ranking.standings[-1].trials
    assert [(trial.state, trial.share_done) for trial in stopped] == [("finished", 1), ("stopped", 0.4), ("stopped", 0)]
    assert not sweep.run(stopped[-1]).folder.exists()


def test_a_trial_is_not_judged_before_its_first_validation(planned):
    sweep = planned(vary={"algorithm.epochs": [1, 2, 3, 4]})
    play(sweep, lambda *_: {"return": -1}, most=3)
    trial = (study := Study(sweep)).next_trial()
    assert study.hear(trial.replace(share_done=0.5))
    assert not study.hear(trial.replace(share_done=0.6, validated=True))


def test_the_winner_must_meet_the_requirements(planned):
    wishes = {"rank_by": "energy_kj", "require": ["worst_error_kmh<=reference", "energy_kj >= 2"]}
    sweep = planned(config=CRUISE, vary={"reward.power": [1, 2, 3, 4]}, **wishes)

    def figures(values, _):
        return {"energy_kj": values["reward.power"], "worst_error_kmh": 10 / values["reward.power"]}

    ranking = play(sweep, figures, reference={"worst_error_kmh": 4})
    missed = "misses worst_error_kmh <= reference"
    assert verdicts(ranking) == [(3, ""), (4, ""), (1, f"{missed}, energy_kj >= 2"), (2, missed)]


def test_a_search_closes_in_on_the_best_value(planned):
    sweep = planned(vary={"algorithm.lr": "1e-6..1:log", "algorithm.hidden": "[4],[8,8]"}, samples=30, early_stop=False)

    def decades_off(values):
        return abs(math.log10(values["algorithm.lr"]) + 2)

    play(sweep, lambda values, _: {"return": -decades_off(values)})
    tried = sweep.table().settings
    assert len({str(values) for values in tried}) == 30
    assert median(map(decades_off, tried[-10:])) < median(map(decades_off, tried[:10])) / 2


def test_a_search_ends_when_nothing_new_is_left(planned):
    sweep = planned(vary={"algorithm.epochs": "1..3"}, samples=10)
    ranking = play(sweep, lambda values, _: {"return": values["algorithm.epochs"]})
    assert [standing.values["algorithm.epochs"] for standing in ranking.standings] == [3, 2, 1]
    assert ranking.plan.settings == 3


def test_every_trial_starts_from_the_parent_and_best_toml_says_so(planned, tmp_path):
    xilrl.train(slider_config(tmp_path), tmp_path / "parent", minions=1, overrides={"stop.cycles": 2})
    sweep = planned(vary={"reward.distance": [1, 2]}, parent=tmp_path / "parent")
    ranking = play(sweep, lambda values, _: {"return": values["reward.distance"]})
    assert {sweep.run(trial).info().parent for trial in ranking.trials} == {f"{tmp_path}/parent@2"}
    xilrl.resume_sweep(sweep.folder)
    assert load_config(sweep.best_file).reward["distance"] == 2
    assert f"{tmp_path}/parent@2" in sweep.best_file.read_text()


@pytest.mark.parametrize(
    "wishes",
    [{"vary": {"algorithm.initial_std": [1.0, 0.5]}}, {"seeds": 2, "overrides": {"algorithm.initial_std": 1.0}}],
)
def test_an_initial_std_takes_effect_even_where_the_parent_began_with_the_same(planned, tmp_path, wishes):
    sweep = planned(parent=made_up_run(tmp_path / "parent", slider_config(tmp_path)), **wishes)
    ranking = play(sweep, lambda values, _: {"return": values.get("algorithm.initial_std", 0)})
    assert ["exploration" in sweep.run(trial).info().inheritance.reset for trial in ranking.trials] == [True, True]
    conclude(sweep)
    assert "--set algorithm.initial_std=1.0" in sweep.best_file.read_text()


def test_best_toml_asks_for_no_new_exploration_where_the_trials_kept_the_parents(planned, tmp_path):
    parent = made_up_run(tmp_path / "parent", slider_config(tmp_path), {"algorithm.initial_std": 0.3})
    play(sweep := planned(parent=parent, seeds=2), lambda *_: {"return": 0})
    conclude(sweep)
    assert "exploration" in prepare(load_config(sweep.best_file), {}, Launch(), parent).info.inheritance.kept


def test_a_sweep_without_a_single_result_is_a_fault_and_resuming_tries_again(planned):
    sweep = planned(seeds=2)
    study = Study(sweep)
    while trial := study.next_trial():
        study.fail(trial.name, "no licence")
    with pytest.raises(RunStoppedError, match=r"every trial failed.*no licence"):
        conclude(sweep)
    xilrl.resume_sweep(sweep.folder, parallel=3)
    assert [trial.state for trial in sweep.table().trials.values()] == ["waiting"] * 2
    assert sweep.plan().placement.parallel == 3


def test_a_lost_trial_goes_on_from_its_last_report_three_times(planned):
    study = Study(sweep := planned(seeds=2))
    trial = study.next_trial().replace(share_done=0.4, validated=True, figures={"return": -1})
    study.hear(trial)
    for _ in range(3):
        study.lose(trial.name)
        assert study.next_trial() == trial.replace(marks=(-1,))
    study.lose(trial.name)
    assert study.next_trial().name == "001-seed1"
    assert "lost 4 times" in sweep.table().trials[trial.name].problem


def test_a_stopped_trial_stays_stopped_however_its_process_ends(planned):
    sweep = planned(vary={"algorithm.epochs": [1, 2, 3, 4]})
    play(sweep, lambda *_: {"return": -1}, most=3)
    trial = (study := Study(sweep)).next_trial()
    assert not study.hear(trial.replace(share_done=0.5, validated=True, figures={"return": -2}))
    study.lose(trial.name)
    study.fail(trial.name, "the sweep stopped it")
    assert (study.next_trial(), sweep.table().trials[trial.name].state) == (None, "stopped")


@pytest.mark.usefixtures("planned")
def test_a_stored_sweep_of_version_1_goes_on_with_the_marks_that_it_had(tmp_path):
    folder = shutil.copytree(ROOT / "tests/sweeps/stored/v1", tmp_path / "old")
    assert verdicts(xilrl.sweep_status(folder))[:3] == [(2, ""), (1, ""), (3, "40% done")]
    ranking = play(xilrl.resume_sweep(folder), by_epochs([(-3,), (-1,), (-2,), (-5,), (-4,), (0,)]))
    assert verdicts(ranking) == [(6, ""), (2, ""), (3, ""), (1, ""), (5, "stopped early"), (4, "stopped early")]


def test_a_users_text_stays_text(planned, capsys):
    texts = ["=1+1", "[red]x\x1b[2J"]
    sweep = planned(vary={"plant.parameters.fault": texts})
    play(sweep, lambda *_: {"return": -1, "@sum": 1})
    ranking = conclude(sweep)
    rows = list(csv.DictReader(sweep.ranking_file.read_text(encoding="utf-8").splitlines()))
    assert [(row["plant.parameters.fault"], row["'@sum"], row["return"]) for row in rows] == [
        ("'=1+1", "1.0", "-1.0"),
        (texts[1], "1.0", "-1.0"),
    ]
    Sweeping(sweep.folder).end(ranking)
    assert "[red]x?[2J" in capsys.readouterr().out
