import sys
from datetime import timedelta

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

import xilrl
from tests.samples import random_policy
from xilrl import XilrlError
from xilrl.plants.catalogue import find_plant
from xilrl.runs.history import History, find_checkpoint

CAR = "gym:MountainCarContinuous-v0"


class Stating(gymnasium.Env):
    observation_space = action_space = Box(-1, 1)

    def __init__(self, **attributes):
        vars(self).update(attributes)


gymnasium.register("Stating-v0", Stating, disable_env_checker=True)


@pytest.mark.parametrize(
    ("attributes", "seconds"),
    [
        ({"dt": np.float32(0.25)}, 0.25),
        ({"dt": 1}, 1),
        ({"dt": timedelta(minutes=15)}, 900),
        ({"dt": None, "Ts": 0.5}, 0.5),
        ({"dt": 0.25, "sample_time_s": 900}, 900),
        ({"tau": 0.02, "metadata": {"render_fps": 50}}, 0.02),
        ({"tau": 0.5, "metadata": {"render_fps": 50}}, None),
        ({"tau": 0.02}, None),
        ({"timestep": 1, "metadata": {"render_fps": 30}}, None),
        *(({"dt": value}, None) for value in (None, 0, np.nan, "soon", print)),
    ],
)
def test_the_sample_time_is_the_stated_one_or_unknown(attributes, seconds):
    signature = find_plant("gym:Stating-v0")(attributes).signature
    assert (None if signature.counts_steps else signature.sample_time_s) == seconds


def test_the_config_sets_it_whether_the_environment_takes_it_or_not():
    assert find_plant(CAR)({"sample_time_s": 0.1}).signature.sample_time_s == 0.1
    with pytest.raises(XilrlError, match="positive number of seconds"):
        find_plant(CAR)({"sample_time_s": "20 ms"})


def test_only_an_environment_may_give_a_sample_time_to_a_controller_without_one():
    unknown, fast, slow = (
        find_plant(CAR)(given).signature for given in ({}, {"sample_time_s": 0.1}, {"sample_time_s": 1})
    )
    assert unknown.mismatches(fast) == unknown.replace(timed=None).mismatches(fast) == []
    assert slow.mismatches(fast) == unknown.mismatches(fast.replace(timed=None)) != []
    assert "plant.parameters.sample_time_s = 0.1" in fast.mismatches(unknown)[0]


def test_the_field_leaves_stored_hashes_alone():
    assert "timed" not in random_policy().model_dump(exclude_defaults=True)["signature"]


def test_an_export_waits_for_the_sample_time_and_the_run_goes_on_with_it(tmp_path):
    short = {"algorithm.steps_per_cycle": 100, "episodes.steps": 50, "validation.episodes": 1, "stop.cycles": 1}
    xilrl.train(CAR, run := tmp_path / "run", overrides=short, minions=1)
    folder, checkpoint = find_checkpoint(run)
    policy, config = checkpoint.policy, (run / "config.toml").read_text()
    for timed in (False, None):  # A stored run may not say.
        stored = checkpoint.replace(policy=policy.replace(signature=policy.signature.replace(timed=timed)))
        stored.write(History(folder).path(1))
        (run / "config.toml").write_text(config)
        with pytest.raises(XilrlError, match=r"states no sample time.*\[plant.parameters\] in .*config.toml"):
            xilrl.export(run, "c", tmp_path / "never", force=True)
        (run / "config.toml").write_text(config.replace("parameters]", "parameters]\nsample_time_s = 0.02"))
        files = xilrl.export(run, "c", tmp_path / str(timed))
        assert "XILRL_SAMPLE_TIME_S 0.02\n" in "".join(path.read_text() for path in files)
    assert not (tmp_path / "never").exists()
    assert xilrl.evaluate(run).agent.mean_return == pytest.approx(checkpoint.validation.mean_return)
    assert xilrl.resume(run, overrides={"stop.cycles": 2}, minions=1).progress.cycle == 2


def test_a_module_is_found_in_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "envs_beside.py").write_text(
        "import gymnasium\ngymnasium.register('Beside-v0', 'gymnasium.envs.classic_control:PendulumEnv')"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    assert find_plant("gym:envs_beside:Beside-v0")({}).signature.sample_time_s == 0.05
