import shutil
import subprocess

import numpy as np
import pytest

import xilrl
from tests.samples import SLIDER, XILRL, assert_same_checkpoint, column, slider_config
from xilrl import XilrlError
from xilrl.config.loading import load_config
from xilrl.launch.new_run import prepare
from xilrl.learning.algorithms import build_learner
from xilrl.runs.folder import Launch, Run
from xilrl.runs.history import find_checkpoint

TWIN = {"twin.enabled": True, "twin.fit_updates": 300, "twin.rounds": 20, "validation.every": 1, "stop.cycles": 2}
SLOPE = {"plant.name": f"{SLIDER}OnASlope"}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return slider_config(tmp_path_factory.mktemp("transfer"))


@pytest.fixture(scope="module")
def mil(config):
    xilrl.train(config, config.parent / "mil", overrides={"stop.cycles": 10}, minions=1)
    return config.parent / "mil"


@pytest.fixture(scope="module")
def adapted(config, mil):
    xilrl.train(config, config.parent / "adapted", overrides=TWIN | SLOPE, parent=mil, minions=1)
    return config.parent / "adapted"


def validation(checkpoint):
    return find_checkpoint(checkpoint)[1].validation.mean_return


def test_the_twin_learns_from_400_steps_what_plain_training_does_not(config, mil, adapted, tmp_path):
    xilrl.train(config, tmp_path / "run", overrides=TWIN | SLOPE | {"twin.enabled": False}, parent=mil, minions=1)
    start, plain, twin = (validation(run) for run in (f"{adapted}@0", tmp_path / "run", adapted))
    assert twin - start > 1.5 * (plain - start) > 0
    assert column(adapted, "steps") == ["200", "400"]


def test_a_stage_starts_with_the_region_that_its_parent_covered(mil, adapted):
    parent, child = (find_checkpoint(run)[1].coverage.met["position"] for run in (mil, f"{adapted}@0"))
    assert child[0] <= parent[0] < parent[1] <= child[1]


def test_a_twin_run_resumes_to_the_same_weights_with_other_minions(config, mil, adapted, tmp_path):
    xilrl.train(config, tmp_path / "run", overrides=TWIN | SLOPE | {"stop.cycles": 1}, parent=mil, minions=2)
    xilrl.resume(tmp_path / "run", overrides={"stop.cycles": 2})
    assert_same_checkpoint(tmp_path / "run", adapted)


@pytest.mark.parametrize("lost", [["000002"], ["000001", "000002"]])
def test_a_twin_run_that_stopped_before_its_checkpoint_learns_the_same_and_repeats_no_episode(adapted, tmp_path, lost):
    run = shutil.copytree(adapted, tmp_path / "run")
    for name in lost:
        (run / "checkpoints" / f"{name}.safetensors").unlink()
    xilrl.resume(run)
    assert_same_checkpoint(run, adapted)
    assert len(list((run / "episodes").iterdir())) == len(list((adapted / "episodes").iterdir()))


def test_the_next_stage_has_its_parents_episodes_and_with_no_learning_rate_stays_put(config, adapted, tmp_path):
    parent, child = shutil.copytree(adapted, tmp_path / "parent"), tmp_path / "child"
    changes = TWIN | SLOPE | {"algorithm.lr": 0.0, "reward.distance": 2.0, "reward.travel": 0.1, "stop.cycles": 1}
    xilrl.train(config, child, overrides=changes, parent=f"{parent}@2", minions=1)
    shutil.rmtree(parent)
    xilrl.resume(child, overrides={"stop.cycles": 2})
    assert set(column(child, "policy_hash")) == {column(adapted, "policy_hash")[-1]}
    inherited = 400 + 4 * 80  # Two cycles, three validations and the reference's
    assert int(column(child, "twin_steps")[0]) == inherited + 2 * 80 + 200
    inheritance = Run(child).info().inheritance
    assert inheritance.kept == ("actor", "critic", "36 stored episodes")
    assert inheritance.changed == (
        "reward.distance 1.0 -> 2.0",
        "reward.travel unset -> 0.1",
        "algorithm.lr 0.01 -> 0.0",
        "stop.cycles 2 -> 1",
    )


def test_the_command_says_what_it_takes_over_and_an_initial_std_takes_effect(config, mil, tmp_path):
    sets = ["algorithm.initial_std=1.0", "algorithm.lr=0.0", "stop.cycles=1", f"plant.name={SLIDER}Wider"]
    command = [*XILRL, "train", config, "--from", f"{mil}@10", "--out", tmp_path / "run", "--minions", "1"]
    said = subprocess.run([*command, *(f"--set={s}" for s in sets)], capture_output=True, text=True, check=True).stderr
    assert "Kept: actor, critic." in said
    assert "Reset: exploration, optimiser" in said
    assert "position.low -2.0 -> -1.0" in said
    assert "speed.high 2.0 -> 5.0" in said
    assert float(column(tmp_path / "run", "entropy")[0]) == pytest.approx(0.5 * np.log(2 * np.pi * np.e))
    assert validation(f"{tmp_path / 'run'}@last") == pytest.approx(validation(f"{mil}@10"), rel=1e-5)
    assert Run(tmp_path / "run").info().parent == f"{mil}@10"


@pytest.mark.parametrize("name", ["ppo", "td3"])
def test_the_critic_is_converted_too(name):
    import torch

    from tests.learning.test_ddpg import checkpoint_of
    from tests.policies.test_conversion import MEASURED, OLD
    from tests.samples import inputs_for

    config, speed, *others = load_config("pendulum", {"algorithm.name": name}), *OLD.observations
    new = OLD.replace(observations=[*others, speed.replace(low=0, high=9000)], actions=OLD.actions[::-1])
    parent, child = (build_learner(config.replace(seed=n), s) for n, s in enumerate((OLD, new)))
    child.adopt(checkpoint_of(parent, name))

    def values(learner, signature, measured, actions):
        inputs = torch.from_numpy(inputs_for(signature, measured.copy()))
        if name == "ppo":
            return learner.module.compute_values({"obs": inputs}).detach().numpy()
        return learner.rllib.networks.q_values(inputs, torch.tensor([actions] * len(inputs))).detach().numpy()

    expected = values(parent, OLD, MEASURED, [0.9, -0.5])
    assert values(child, new, MEASURED[:, [1, 2, 0]], [-0.5, 0.9]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", ["ppo", "td3"])
def test_a_stage_that_gets_worse_falls_back_and_ends_on_the_plateau(tmp_path, mil, name):
    ruinous = {"name": name, "hidden": [8], "activation": "tanh", "steps_per_cycle": 200, "minibatch": 50, "lr": 30.0}
    ruinous |= {"overlap": False, "updates_per_step": 0.1} if name == "td3" else {"kl_target": 1e30}
    ruinous |= {"critic_first_cycles": 0}
    validation_ = {"every": 1, "episodes": 4, "fall_back": True}
    config = slider_config(tmp_path, algorithm=ruinous, validation=validation_, stop={"plateau": 3})
    status = xilrl.train(config, run := tmp_path / "run", parent=mil, minions=1)
    assert (status.activity, status.progress.best_cycle) == ("3 validation(s) in a row brought no gain", 0)
    assert column(run, "fall_backs") == ["0", "1", "2"]
    assert "back to cycle 0" in status.incidents[-1].text
    # Each cycle's episodes are the best policy's, and not those of the ruined one before.
    assert min(map(float, column(run, "train_return"))) > 0.5 * max(map(float, column(run, "validation_return")))


@pytest.mark.parametrize(
    ("preset", "overrides", "complaint"),
    [
        ("egr-hil", {"twin.disturbances": ["pedel"]}, "did you mean 'pedal'"),
        ("egr", {"twin.enabled": True}, "set twin.disturbances .* out of engine_speed, boost"),
        ("pendulum", {"twin.enabled": True, "algorithm.name": "td3"}, "the twin is for PPO"),
        ("pendulum", {"twin.enabled": True, "twin.disturbances": [f"observation_{n}" for n in range(3)]}, "every"),
        ("egr-hil", {"stop.plant_hours": 1}, "leaves no time to learn.* 1.33 h"),
    ],
)
def test_a_stage_that_could_not_work_is_refused_before_it_takes_rig_time(tmp_path, preset, overrides, complaint):
    with pytest.raises(XilrlError, match=complaint):
        xilrl.train(preset, tmp_path / "run", overrides=overrides)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("overrides", [{"algorithm.ppo.initial_std": 1.0}, {"algorithm": {"initial_std": 1.0}}])
def test_an_initial_std_takes_effect_however_it_is_spelt(config, mil, overrides):
    new = prepare(load_config(config, overrides), overrides, Launch(), mil)
    assert "exploration" in new.info.inheritance.reset


def test_another_unit_is_refused_by_name(config, mil, tmp_path):
    with pytest.raises(XilrlError, match="observation 'position' has unit 'in', expected 'm'"):
        xilrl.train(config, tmp_path / "run", overrides={"plant.name": f"{SLIDER}InInches"}, parent=mil)
