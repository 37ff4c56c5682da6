import json
import shutil
import zipfile
from importlib.metadata import version

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import xilrl
from tests.deploy import runtimes
from tests.samples import SLIDER, inputs_for, slider_config
from xilrl import XilrlError
from xilrl.cli.app import app
from xilrl.learning.algorithms import build_learner
from xilrl.master.memory import memory_for
from xilrl.policies.controller import replay
from xilrl.policies.coverage import Coverage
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
        assert "Validated on: hardware" in (out / "xilrl_policy.h").read_text()


@pytest.fixture(scope="module")
def slider_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    xilrl.train(slider_config(folder, stop={"cycles": 2}), folder / "xilrl_run", minions=1)
    return folder / "xilrl_run"


def origin(run, out, **options):
    description = xilrl.export(run, "onnx", out, fallback={"speed": 0}, **options)[1]
    return json.loads(description.read_text())["origin"]


def test_every_export_names_its_origin_and_the_region_of_its_run(slider_run, tmp_path):
    run, checkpoint = find_checkpoint(slider_run)
    phrases = [
        f"xilrl {version('xilrl')}",
        f"xilrl_run (id {run.info().id})",
        f"cycle 2, policy {checkpoint.policy.hash}",
    ]
    phrases += ["Validated on: model", "verify: not verified"]
    command = ["export", str(slider_run), "--format", "simulink", "--name", "egr", "--fallback", "speed=-0.5"]
    assert CliRunner().invoke(app, [*command, "--out", str(tmp_path)]).exit_code == 0
    texts = [(tmp_path / name).read_text() for name in ("egr.h", "egr.a2l", "egr_build.m")]
    with zipfile.ZipFile(xilrl.export(slider_run, "fmu", tmp_path, trainable=True)[0]) as fmu:
        texts.append(fmu.read("modelDescription.xml").decode())
    assert [phrase for phrase in phrases for text in texts if phrase not in text] == []
    assert "fallback -0.5 */" in texts[0]
    assert -3 < checkpoint.region.low[0] < -1
    assert f"position: region {checkpoint.region.low[0]:.4g}"[:-1] in texts[0]


def test_only_a_verification_of_the_exported_policy_counts(slider_run, tmp_path):
    run = shutil.copytree(slider_run, tmp_path / "run")
    ours = {"cycle": 2, "policy": find_checkpoint(run)[1].policy.hash}
    results = {"passed": ours | {"passed": True}, "other": {"passed": True, "cycle": 2, "policy": "0" * 16}, "odd": [1]}
    for case, result in results.items():
        (run / "verify.json").write_text(json.dumps(result))
        assert origin(run, tmp_path / case)["verify"] == ("passed" if case == "passed" else "not verified")
    (run / "verify.json").write_text(json.dumps(ours | {"passed": False}))
    with pytest.warns(UserWarning, match="has failed `xilrl verify`"):
        assert origin(run, tmp_path / "failed")["verify"] == "failed"


def test_a_fallback_that_nobody_has_stated_is_pointed_out(slider_run, tmp_path, recwarn):
    xilrl.export(slider_run, "c", tmp_path / "stated", fallback={"speed": 0})
    assert not recwarn.list
    with pytest.warns(UserWarning, match="nothing states the safe value of 'speed', so after a fault it is 0"):
        xilrl.export(slider_run, "c", tmp_path / "unstated")
    for wrong, complaint in (({"sped": 0}, "did you mean 'speed'"), ({"speed": np.nan}, "from -2 to 2, not nan")):
        with pytest.raises(XilrlError, match=complaint):
            xilrl.export(slider_run, "c", tmp_path / "wrong", fallback=wrong)


def test_a_start_far_from_the_fallback_is_pointed_out_and_offered(slider_run, tmp_path):
    run = shutil.copytree(slider_run, tmp_path / "run")
    checkpoint = find_checkpoint(run)[1]
    signature = checkpoint.policy.signature
    slow = signature.replace(actions=[signature.actions[0].replace(rate_limit=1, fallback=0)])
    changes = {"policy": checkpoint.policy.replace(signature=slow), "coverage": Coverage(starts={"speed": 1.5})}
    checkpoint.replace(**changes).write(run / "checkpoints" / "000002.safetensors")
    with (
        pytest.warns(UserWarning, match="15 steps from its fallback"),
        pytest.warns(UserWarning, match="has no record"),
    ):
        xilrl.export(run, "c", tmp_path / "out")
    header = (tmp_path / "out" / "xilrl_policy.h").read_text()
    assert "#define XILRL_USUAL_START {1.5f}" in header
    assert "position: region -3 to 3, plausible from -42 to 42" in header
