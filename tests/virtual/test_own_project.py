"""A plant that is not ours, from `init` to exported C, with no code but the plant."""

import subprocess
import tomllib

import numpy as np
import pytest
import tomli_w

import xilrl
from tests.deploy.runtimes import need_compiler
from tests.samples import XILRL, column, wait_until
from xilrl.runs.episodes import EpisodeStore

# The quadruple tank of Johansson (IEEE Transactions on Control Systems Technology 8, 2000)
PLANT = """
import numpy as np

from xilrl import Action, Observation, Plant, RewardTerm, Signature, Step

AREA_CM2, OUTLET_CM2 = np.array([28.0, 32, 28, 32]), np.array([0.071, 0.057, 0.071, 0.057])
INFLOW = np.array([[0.7, 0], [0, 0.6], [0, 0.4], [0.3, 0]]) * [3.33, 3.35]
UPPER_TO_LOWER = np.eye(4, k=2)


class QuadrupleTank(Plant):
    signature = Signature(
        sample_time_s=5.0,
        observations=[Observation(name=f"{s} {n}", unit="cm", low=5, high=20) for s in ("level", "goal") for n in "12"],
        actions=[Action(name=n, unit="V", low=0, high=6, rate_limit=0.3) for n in ("pump 1", "pump 2")],
        rewards=[RewardTerm(name="error", unit="cm")],
    )
    episode_steps = 20

    def reset(self, scenario):
        print("A model may talk.")
        self.levels = np.array([12.4, 12.7, 1.8, 1.4])
        self.goals = self.levels[:2] + np.random.default_rng(scenario.seed).uniform(-2, 2, 2)
        return [*self.levels[:2], *self.goals]

    def readback(self):
        return [3.0, 3.0]

    def reference(self):
        return 3 + 1.5 * (self.goals - self.levels[:2])

    def step(self, action):
        for _ in range(5):
            out = OUTLET_CM2 * np.sqrt(2 * 981 * self.levels)
            self.levels = np.maximum(self.levels + (INFLOW @ action - out + UPPER_TO_LOWER @ out) / AREA_CM2, 0)
        return Step([*self.levels[:2], *self.goals], [np.abs(self.goals - self.levels[:2]).sum()])
"""
GAP = """
reset_s = 10.0
actions."pump 1" = { gain = 0.9, lag_s = 2.0 }
sensors."level 2" = { noise = 0.002 }
rewards.error = { resolution = 0.01 }
"""
ON_THE_RIG = {"stage": "hil", "stop.cycles": 1, "algorithm.steps_per_cycle": 20, "validation.episodes": 1}
ON_THE_RIG |= {"twin.fit_updates": 20, "twin.rounds": 2, "fleet.max_failures": 20}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    need_compiler()
    folder = tmp_path_factory.mktemp("project")
    config, plant = xilrl.init("own-plant", folder)
    plant.write_text(PLANT)
    tree = tomllib.loads(config.read_text())
    del tree["reward"], tree["plant"]["parameters"]
    config.write_text(tomli_w.dumps(tree))
    (folder / "gap.toml").write_text(GAP)
    assert xilrl.check(config) == []
    xilrl.train(config, folder / "mil", overrides={"stop.cycles": 5, "algorithm.steps_per_cycle": 1000}, minions=1)
    return folder, config


@pytest.fixture(scope="module")
def paced_rig(project):
    folder, config = project
    command = ["rig", "virtual", folder / "rig", "--plant", config, "--gap", folder / "gap.toml", "--speed", "50"]
    with (folder / "rig.log").open("w") as log, subprocess.Popen([*XILRL, *command], stdout=log) as rig:
        try:
            wait_until(lambda: "The virtual rig runs" in (folder / "rig.log").read_text() or rig.poll() is not None)
            yield folder / "rig"
        finally:
            rig.terminate()


def passed_check(rig):
    findings = xilrl.check_rig(rig, actuate=True)
    return all(finding.passed for finding in findings) and findings


@pytest.mark.parametrize("way", ["rig.toml", "rig-can.toml"])
def test_over_xcp_and_can_to_exported_c(project, paced_rig, tmp_path, way):
    (folder, config), rig, run = project, paced_rig / way, tmp_path / "hil"
    findings = wait_until(lambda: passed_check(rig), 60)  # A busy machine may interrupt one.
    responses = [finding.text.split(";")[0] for finding in findings if finding.subject.startswith("pump")]
    assert responses == ["moves 'level 1' the right way", "moves 'level 2' the right way"]
    status = xilrl.train(config, run, parent=folder / "mil", rig=rig, overrides=ON_THE_RIG)
    assert (status.state, status.rig.virtual) == ("finished", True)
    assert int(column(run, "twin_steps")[0]) >= 40
    for episode in (kept.episode for kept in EpisodeStore(run / "episodes") if kept.policy_hash and kept.episode.steps):
        assert np.abs(np.diff(episode.applied, axis=0, prepend=[[3, 3]]))[1:].max(initial=0) <= 1.5 + 1e-6
    xilrl.export(run, "c", tmp_path / "ecu")
    sources = ["xilrl_block.c", "xilrl_selftest.c"]
    subprocess.run([*need_compiler(), *sources, "-lm", "-o", "selftest"], cwd=tmp_path / "ecu", check=True)
    assert "passed" in subprocess.check_output([tmp_path / "ecu" / "selftest"], text=True)


def test_a_hil_stage_without_a_rig_rehearses_on_the_virtual_one_with_the_configs_gap(project, tmp_path):
    folder, config = project
    changes = {"plant.gap": folder / "gap.toml", "validation.episodes": 1}
    status = xilrl.train(config, tmp_path / "run", parent=folder / "mil", overrides=ON_THE_RIG | changes)
    simulated = xilrl.evaluate(folder / "mil", overrides=changes).reference
    assert status.rig.virtual
    assert status.progress.reference.mean_return == pytest.approx(simulated.mean_return, rel=1e-5)
    assert (
        simulated.mean_return
        != xilrl.evaluate(folder / "mil", overrides={"validation.episodes": 1}).reference.mean_return
    )
