import json

import numpy as np
import pytest
import tomli_w
import typer
from typer.testing import CliRunner

import xilrl
from tests.samples import SLIDER, job, slider_config
from tests.slider import SIGNATURE, Slider
from xilrl.cli.pretrain import pretrain as command
from xilrl.config.loading import load_config
from xilrl.errors import XilrlError
from xilrl.minion.rollout import run_job
from xilrl.policies.controller import replay
from xilrl.runs.episodes import EpisodeStore, StoredEpisode
from xilrl.runs.folder import Launch, Run, RunInfo
from xilrl.runs.history import find_checkpoint
from xilrl.runs.replay import ReplayLog
from xilrl.workflows.pretraining import pretrain

QUICK = {"steps": 600, "updates": 400, "corrections": 1}


@pytest.fixture
def config(tmp_path):
    return slider_config(tmp_path, pretrain=QUICK)


def write_log(path, controller=np.negative, seed=0, heading="time [s],position [m],speed [m/s]", per_metre=1):
    positions = np.random.default_rng(seed).uniform(-1, 1, 300)
    table = np.column_stack([np.arange(300) / 10, positions * per_metre, controller(positions)])
    np.savetxt(path, table, "%.5f", ",", header=heading, comments="")
    return path


def run_with_episodes(folder, config, signature=SIGNATURE):
    run = Run(folder)
    folder.mkdir()
    run.create(RunInfo(id="source", signature=signature, launch=Launch()), load_config(config), {}, None)
    episodes = [run_job(Slider(), job(None, seed=seed)) for seed in range(12)]
    store = EpisodeStore(run.episode_folder)
    for number, episode in enumerate(episodes[:8]):
        store.add(StoredEpisode(id=f"e{number}", job=f"j{number}", minion="rig", policy_hash=None, episode=episode))
    ReplayLog(run.replay_folder, 1000).add(1, episodes[4:])
    return run


def test_a_clone_of_the_reference_is_a_run_like_any_other(config, tmp_path):
    report = pretrain(config, tmp_path / "run")
    _, checkpoint = find_checkpoint(tmp_path / "run")
    assert (checkpoint.algorithm, checkpoint.learner, checkpoint.progress.cycle) == ("clone", {}, 0)
    assert (checkpoint.policy.noise_std, [len(layer.bias) for layer in checkpoint.policy.layers]) == (0.0, [8, 1])
    assert report.errors[0].rmse < report.errors[0].rmse_of_mean / 10
    assert report.correction_steps == 600
    assert np.ptp(checkpoint.coverage.met["position"]) > 1
    assert report.comparison.agent.mean_return == pytest.approx(report.comparison.reference.mean_return, rel=0.05)
    assert xilrl.evaluate(tmp_path / "run") == report.comparison
    status = xilrl.status(tmp_path / "run")
    assert (status.state, status.progress.best) == ("finished", report.comparison.agent)
    assert json.loads((tmp_path / "run" / "pretraining.json").read_text()) == report.model_dump(mode="json")


def test_the_seed_decides_the_clone(config, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        pretrain(config, tmp_path / name, overrides={"seed": seed, "pretrain.updates": 20})
    a, b, c = (find_checkpoint(tmp_path / name)[1].policy.hash for name in "abc")
    assert a == b != c


def test_a_signature_alone_gives_an_unvalidated_best_with_measured_ranges(tmp_path):
    signature = SIGNATURE.replace(observations=(SIGNATURE.observations[0].replace(low=None, high=None),))
    channels = {"position": {"name": "x", "unit": "mm", "invalid": [-9999, "off"], "texts": {"home": 0}}, "speed": "v"}
    tables = {"signature": signature.model_dump(exclude_none=True), "episodes": {"steps": 20}}
    config = tmp_path / "rig.toml"
    config.write_text(tomli_w.dumps(tables | {"pretrain": QUICK | {"channels": channels}}))
    log = write_log(tmp_path / "log.csv", heading="time_s,x,v [m/s]", per_metre=1000)
    report = pretrain(config, tmp_path / "run", data=log)
    run, checkpoint = find_checkpoint(tmp_path / "run")
    assert report.comparison is checkpoint.validation is None
    assert checkpoint.policy.signature.observations[0].range == pytest.approx((-1.73, 1.73), abs=0.2)
    assert run.config().pretrain == load_config(config).pretrain
    # The stored policy, and not only the network that was fitted, has the reported error.
    _, positions, speeds = np.loadtxt(log, delimiter=",", skiprows=1)[-60:].T
    errors = replay(checkpoint.policy, positions[:, None] / 1000).applied[:, 0] - speeds
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(report.errors[0].rmse, rel=0.01)
    assert report.errors[0].rmse < 0.05


def test_held_out_steps_do_not_shape_the_clone(config, tmp_path):
    changed = write_log(tmp_path / "b.csv", lambda x: np.where(np.arange(300) < 240, -x, x))
    first = pretrain(config, tmp_path / "a", data=write_log(tmp_path / "a.csv"))
    second = pretrain(config, tmp_path / "b", data=changed)
    assert find_checkpoint(tmp_path / "a")[1].policy.hash == find_checkpoint(tmp_path / "b")[1].policy.hash
    assert first.errors[0].rmse < 0.05 < 1 < second.errors[0].rmse


def test_saturated_actions_stay_within_reach_of_a_gradient(config, tmp_path):
    pretrain(config, tmp_path / "run", data=write_log(tmp_path / "log.csv", lambda x: -2 * np.sign(x)))
    decisions = replay(find_checkpoint(tmp_path / "run")[1].policy, np.array([[-1], [-0.5], [0.5], [1]]))
    assert decisions.applied[:, 0] == pytest.approx([2, 2, -2, -2], abs=0.1)
    assert np.abs(decisions.distribution).max() < 3


def test_a_clone_that_fails_is_not_the_best(tmp_path):
    config = slider_config(tmp_path, pretrain=QUICK, plant={"name": SLIDER, "parameters": {"cliff": 1.1}})
    report = pretrain(config, tmp_path / "run", data=write_log(tmp_path / "log.csv", np.ones_like))
    assert "it fell off" in report.comparison.agent.problem
    with pytest.raises(XilrlError, match="no best checkpoint"):
        find_checkpoint(tmp_path / "run")
    assert find_checkpoint(f"{tmp_path / 'run'}@last")[1].validation == report.comparison.agent


def test_a_runs_episodes_and_replay_count_once_each(config, tmp_path):
    source = run_with_episodes(tmp_path / "source", config)
    report = pretrain(config, tmp_path / "all", data=source.folder)
    assert report.recordings == 12
    assert report.errors[0].rmse < report.errors[0].rmse_of_mean / 5
    files = list(source.episode_folder.iterdir())[:5]
    assert pretrain(config, tmp_path / "some", data=files, overrides={"pretrain.updates": 1}).recordings == 5


def test_refusals_write_nothing(config, tmp_path):
    inches = SIGNATURE.replace(observations=(SIGNATURE.observations[0].replace(unit="in"),))
    other = run_with_episodes(tmp_path / "other", config, inches)
    stray = next(other.episode_folder.iterdir()).rename(tmp_path / "stray.safetensors")
    (tmp_path / "empty").mkdir()
    for arguments, message in [
        ({"data": other.folder}, "observation 'position' has unit 'in', expected 'm'"),
        ({"data": stray}, "only its run says what its signals are"),
        ({"data": tmp_path / "absent.csv"}, "no such file"),
        ({"data": tmp_path / "empty"}, "the folder has no file"),
        ({"data": []}, "no recorded steps"),
        ({"data": write_log(tmp_path / "log.csv", lambda x: 9 * x)}, "pretrain.outside_range"),
        ({"overrides": {"plant.name": f"{SLIDER}Rig"}}, "give --data"),
        ({"overrides": {"plant.parameters.fault": "raise"}}, "the plant failed"),
    ]:
        with pytest.raises(XilrlError, match=message):
            pretrain(config, tmp_path / "run", **arguments)
        assert not (tmp_path / "run").exists()
    with pytest.raises(XilrlError, match="already holds a run"):
        pretrain(config, other.folder)


@pytest.mark.parametrize("data", ["logs/a.csv logs/b.csv", "logs/a.csv --data logs/b.csv", "logs"])
def test_the_command_takes_files_in_every_way(config, tmp_path, monkeypatch, data):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    for seed, name in enumerate("ab"):
        write_log(tmp_path / "logs" / f"{name}.csv", seed=seed)
    app = typer.Typer()
    app.command()(command)
    result = CliRunner().invoke(app, f"{config} --data {data} --out run --set pretrain.updates=5")
    assert result.exit_code == 0
    for text in ("of 2 recording(s)", "300 held-out steps", "RMSE of the mean", "Reference", "--from run"):
        assert text in result.output
