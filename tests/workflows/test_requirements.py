import subprocess

import numpy as np
import pytest

import xilrl
from tests.samples import SLIDER, XILRL, assert_same_checkpoint, column, slider_config
from tests.slider import SIGNATURE
from xilrl import XilrlError
from xilrl.cli.requirements import show_verdict
from xilrl.config.schema import Config, Ppo
from xilrl.master.judging import Judge
from xilrl.runs.episodes import EpisodeStore, StoredEpisode
from xilrl.runs.folder import Run
from xilrl.runs.score import Score

THRIFTY = {"plant.name": f"{SLIDER}WithCost", "stop.cycles": 40, "validation.every": 1, "validation.episodes": 8}
ALGORITHMS = {
    "ppo": {"algorithm.initial_std": 0.3},
    "twin": {"twin.enabled": True, "twin.fit_updates": 300, "twin.rounds": 30, "stop.cycles": 4},
    "td3": {"algorithm.warm_up_steps": 200, "algorithm.lr": 0.003, "algorithm.critic_hidden": [16], "stop.cycles": 25},
}


@pytest.mark.long
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_training_finds_the_weight_of_a_term_that_has_none(tmp_path, algorithm):
    """The reference halves its distance in 0.7 s. An agent that is free to be much faster takes far more heat."""
    shared = {"hidden": [8], "steps_per_cycle": 200, "minibatch": 50, "lr": 0.01, "gamma": 0.8}
    config = slider_config(tmp_path, algorithm=shared | {"name": algorithm.replace("twin", "ppo")})
    changes = THRIFTY | ALGORITHMS[algorithm] | {"require": "heat <= 1.5 * reference"}
    status = xilrl.train(config, tmp_path / "run", overrides=changes, minions=1)
    agent, reference = status.progress.unseen.agent, status.progress.unseen.reference
    assert status.meets_requirements
    assert 0.8 < agent.totals["heat"] / reference.totals["heat"] <= 1.5
    assert max(map(float, column(tmp_path / "run", "weight_heat"))) > 0
    assert agent.parts.keys() == {"distance", "failure"}


@pytest.mark.long
def test_requirements_that_contradict_each_other_end_with_the_trade_off_and_a_status(tmp_path):
    config = slider_config(tmp_path, require=["heat <= 0.2 * reference", "distance <= 0.5 * reference"])
    sets = [f"--set={key}={value}" for key, value in (THRIFTY | {"stop.cycles": 10}).items()]
    done = subprocess.run([*XILRL, "train", config, "--out", tmp_path / "run", *sets], capture_output=True, text=True)
    assert done.returncode == 3
    for words in ("No checkpoint meets all", "distance <= 0.5 * reference: it is", "trade-off", "look infeasible"):
        assert words in done.stdout
    assert not xilrl.status(tmp_path / "run").meets_requirements
    with pytest.raises(XilrlError, match=r"misses its requirements: heat <= 0.2"):
        xilrl.export(tmp_path / "run", "c", tmp_path / "ecu")


def test_a_varied_run_with_requirements_resumes_exactly(tmp_path):
    vary = {"plant": {"cliff": [50, 60]}, "actions": {"speed": {"gain": [0.5, 1.5]}}}
    config = slider_config(tmp_path, require=["travel <= 0.1 * reference"], vary=vary)
    xilrl.train(config, tmp_path / "whole", overrides={"stop.cycles": 6}, minions=1)
    xilrl.train(config, tmp_path / "parts", minions=2)
    xilrl.resume(tmp_path / "parts", overrides={"stop.cycles": 6})
    assert_same_checkpoint(tmp_path / "parts", tmp_path / "whole")
    assert float(column(tmp_path / "whole", "weight_travel")[-1]) > 0


def test_each_episode_meets_its_own_plant(tmp_path):
    config = slider_config(tmp_path, vary={"actions": {"speed": {"gain": [0.2, 0.8]}}}, fleet={"spool_after_s": 0})
    xilrl.train(config, tmp_path / "run", overrides={"stop.cycles": 1}, minions=1)
    gains = {}
    for job, path in EpisodeStore(Run(tmp_path / "run").episode_folder).answers.items():
        episode = StoredEpisode.read(path).episode
        gains[job] = np.diff(episode.observations[:2, 0])[0] / (0.1 * episode.applied[0, 0])
    stated = [gain for job, gain in gains.items() if any(f"-validate-{number}-" in job for number in range(4))]
    assert stated == pytest.approx([1] * 8)
    training = [gain for job, gain in gains.items() if "-train-" in job]
    assert len(set(training)) == 10
    assert all(0.2 <= gain <= 0.8 for gain in training)


@pytest.mark.parametrize(
    ("tables", "complaint"),
    [
        ({"require": ["distanse <= 1"]}, "'distanse'.*did you mean 'distance'"),
        ({"vary": {"plant": {"clif": [1, 2]}}}, r"\[vary\] does not suit.*clif"),
        ({"vary": {"actions": {"sped": {"gain": [1, 2]}}}}, r"(?s)\[vary\] does not suit.*did you mean 'speed'"),
        ({"vary": {"sensors": {"position": {"noise": [-1, 2]}}}}, r"\[vary\] does not suit.*noise"),
        ({"vary": {"cliff": [1, 2]}}, r"\[vary\] does not suit.*unknown key 'cliff'"),
        ({"plant": {"name": "pendulum"}, "require": ["travel <= reference"]}, "no reference controller"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, tables, complaint):
    with pytest.raises(XilrlError, match=complaint):
        xilrl.train(slider_config(tmp_path, **tables), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_verdict_says_what_it_rests_on(tmp_path, capsys):
    config = slider_config(tmp_path, require=["distance <= 9"], stop={"cycles": 1})
    status = xilrl.train(config, tmp_path / "run", overrides={"validation.unseen": 0}, minions=1)
    show_verdict(tmp_path / "run", status)
    assert "rests on 4 validation episodes" in capsys.readouterr().out


@pytest.mark.parametrize(("distance", "steered_by"), [(0.5, 2.0), (1.5, 0.5)])
def test_the_aim_for_the_travel_gives_way_to_a_missed_requirement(distance, steered_by):
    config = Config(require=["distance <= 1"], algorithm=Ppo(travel_target=1.0, travel_price=1.0, travel_room=1.0))
    reference = Score(mean_return=-1, metrics={}, factors={"distance": -1}, travel=10)
    agent = reference.replace(travel=20, samples={"distance": [distance]}).judged(config.requirements, reference)
    assert Judge(config, SIGNATURE, None, None).travel_to_steer_by(agent, reference) == steered_by
