import numpy as np
import pytest
import torch

import xilrl
from tests.deploy import runtimes
from tests.samples import SLIDER, inputs_for, slider_config
from xilrl import XilrlError
from xilrl.learning.algorithms import build_learner
from xilrl.master.memory import memory_for
from xilrl.policies.controller import replay
from xilrl.runs.history import find_checkpoint

LEARNERS = {
    "ppo": {"epochs": 20, "autotune": False},
    "ddpg": {"activation": "relu", "updates_per_step": 0.1},
    "td3": {"updates_per_step": 0.1},
}


@pytest.mark.parametrize("name", LEARNERS)
def test_a_trained_controller_acts_the_same_in_rllib_the_minion_and_every_export(tmp_path, name):
    algorithm = {"name": name, "hidden": [16] * 3, "activation": "tanh", "steps_per_cycle": 1500, "lr": 0.003}
    config = slider_config(tmp_path, plant={"name": "egr"}, algorithm=algorithm | LEARNERS[name], validation={})
    xilrl.train(config, tmp_path / "run", minions=1)
    run, checkpoint = find_checkpoint(f"{tmp_path / 'run'}@last")
    policy, signature = checkpoint.policy, checkpoint.policy.signature

    low, high = np.array([signal.range for signal in signature.measured]).T
    shares = np.random.default_rng(0).uniform(-0.25, 1.25, (10_000, len(low)))
    shares[::10] = shares[::10].round()
    measured = (low + shares * (high - low)).astype(np.float32).astype(float)
    minion = replay(policy, measured)
    assert minion.wanted.std() > 1

    learner = build_learner(run.config(), signature)
    learner.restore(checkpoint.learner)
    for chunk in memory_for(run.config(), run).recall(checkpoint.progress.cycle):
        learner.remember(chunk.episodes, chunk.first_step)
    assert learner.policy().hash == policy.hash
    inputs = {"obs": torch.from_numpy(inputs_for(signature, measured))}
    outputs = learner.rllib.module["default_policy"].forward_inference(inputs)["action_dist_inputs"].detach()
    np.testing.assert_allclose(50 * outputs[:, :1].tanh(), minion.wanted, atol=1e-5 * 100, rtol=0)
    for kind in runtimes.RUNTIMES:
        runtime = kind(policy, tmp_path / kind.__name__)
        runtime.reset()
        np.testing.assert_allclose(runtimes.run(runtime, measured)[0], minion.applied, atol=1e-5 * 100, rtol=0)


def test_a_checkpoint_that_failed_its_validation_is_exported_only_when_forced(tmp_path):
    config = slider_config(tmp_path, plant={"name": SLIDER, "parameters": {"cliff": 0.0}}, stop={"cycles": 2})
    xilrl.train(config, run := tmp_path / "run", minions=1)
    with pytest.raises(XilrlError, match=r"it fell off.*--force"):
        xilrl.export(f"{run}@last", "c", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert all(path.exists() for path in xilrl.export(f"{run}@last", "c", tmp_path / "out", force=True))
    with pytest.warns(UserWarning, match="never validated"):
        xilrl.export(f"{run}@1", "c", tmp_path / "other")


def test_an_export_keeps_the_fallback_of_the_rig_that_validated_it(tmp_path):
    guards = {"actions": {"speed": {"fallback": 1.25}}, "safety": {"allow_untrained": True}}
    (cell := tmp_path / "cell.py").write_text(f"from tests import slider\nclass C(slider.SliderRig): guards = {guards}")
    config = slider_config(tmp_path, stage="hil", twin={"enabled": False}, stop={"cycles": 1})
    xilrl.train(config, tmp_path / "run", rig=cell)
    for trainable, fallback in ((False, 1.25), (True, 0)):
        xilrl.export(tmp_path / "run", "c", out := tmp_path / str(trainable), trainable=trainable)
        assert f"fallback {fallback} */" in (out / "xilrl_policy.h").read_text()
