"""The virtual rig's program with plants that are not the diesel."""

from contextlib import closing

import numpy as np
import pytest

from tests.minion.rigs.bench import HIDDEN, Bench
from tests.samples import ROOT, SLIDER, constant_policy, job, random_policy
from xilrl import XilrlError
from xilrl.errors import RigStoppedError
from xilrl.minion.rigs.probe import blank_policy
from xilrl.minion.rollout import run_job
from xilrl.plants.catalogue import find_plant

VESSEL = f"{ROOT / 'benchmarks' / 'plants' / 'pressure.py'}:Vessel"
GAP = {"actions": {"demand": {"dead_time_s": 0.1, "gain": 0.9}}, "sensors": {"pressure": {"noise": 0.3}}}


def run(rig, task):
    with closing(rig.bridge()) as bridge:
        return bridge.run(task)


@pytest.mark.parametrize("paced", [True, False])
def test_the_rig_gives_the_episodes_of_the_model_with_the_same_gap(tmp_path, paced):
    rig, model = Bench(tmp_path, "target", GAP, paced=paced, plant=VESSEL), find_plant(VESSEL)({}, GAP)
    for policy in (None, random_policy(model.signature, HIDDEN)):
        ours, simulated = run(rig, task := job(policy, 80, seed=3)), run_job(model, task)
        assert (ours.ending, ours.steps, ours.timing.rig.virtual) == (simulated.ending, simulated.steps, True)
        np.testing.assert_allclose(ours.observations, simulated.observations, rtol=1e-4)


@pytest.mark.parametrize("policy_on", ["pc", "target"])
def test_the_check_finds_the_response_and_arms_the_noisy_sensor(tmp_path, policy_on):
    findings = Bench(tmp_path, policy_on, GAP, plant=VESSEL).check()
    assert all(finding.passed for finding in findings.values())
    assert findings["demand"].text.endswith("the right way; delay 1 steps")
    assert findings["frozen sensors"].text.startswith("noticed for 'pressure'")


def test_an_action_without_a_clear_response_is_not_probed(tmp_path):
    findings = Bench(tmp_path, gap={"actions": {"speed": {"stiction": 9.0}}}, plant=SLIDER).check()
    assert all(finding.passed for finding in findings.values())
    assert "not probed" in findings["speed"].text


@pytest.mark.parametrize("policy_on", ["pc", "target"])
@pytest.mark.parametrize("ending", ["terminated", "truncated", "failed"])
def test_the_plant_ends_the_episode(tmp_path, policy_on, ending):
    (tmp_path / "goal.py").write_text(
        "from tests import slider\n"
        "class Goal(slider.Slider):\n"
        "    def step(self, action):\n"
        f"        return super().step(action)._replace(ending={ending!r} if self.position > 2 else None)\n"
    )
    rig = Bench(tmp_path, policy_on, plant=str(tmp_path / "goal.py"))
    blank = blank_policy(rig.machine.model.signature, HIDDEN)
    policy = blank.replace(layers=(blank.layers[0], blank.layers[1].replace(bias=np.array([9.0, 0]))))
    for _ in range(2):
        episode = run(rig, job(policy, 50))
        assert episode.ending == ending
        assert episode.observations[-2, 0] <= 2 < episode.observations[-1, 0]


def test_a_plant_that_raises_stops_the_rig_and_logs_why(tmp_path):
    rig = Bench(tmp_path, plant=SLIDER, parameters={"fault": "raise sometimes"})
    task = job(constant_policy(rig.machine.model.signature, 0.0), seed=3)
    assert run(rig, task).steps == 0
    assert "the model is [bold]broken" in rig.when("trouble_code")["cause"]
    with pytest.raises(RigStoppedError, match="0x0002"):
        run(rig, task)


def test_any_names_and_units_pass_through_the_files(tmp_path):
    (tmp_path / "odd.py").write_text(
        "from tests.deploy.specimens import ODD\nfrom xilrl import Plant, Step\n"
        "class Odd(Plant):\n"
        "    signature = ODD\n"
        "    reset = lambda self, scenario: list(range(22))\n"
        "    step = lambda self, action: Step(list(range(22)), [1.0])\n"
        "    metrics = lambda self: {'counter': 7.0}\n"
    )
    episode = run(Bench(tmp_path, plant=str(tmp_path / "odd.py")), job(None, 3))
    assert (episode.observations[-1].tolist(), episode.metrics) == (list(range(22)), {"counter": 7})
    assert len(pytest.importorskip("cantools").database.load_file(tmp_path / "rig.dbc").messages) == 19


def test_hardware_is_no_model(tmp_path):
    with pytest.raises(XilrlError, match="needs a model"):
        Bench(tmp_path, plant=SLIDER + "Rig")


PROFILE = """
from tests import slider

class Profile(slider.Slider):
    episode_steps = 40

    def reset(self, scenario):
        self.ahead = list(range(self.episode_steps))
        return super().reset(scenario)

    def step(self, action):
        self.ahead.pop()
        return super().step(action)

    def metrics(self):
        taken = self.episode_steps - len(self.ahead)
        return {"per_step": 1 / taken} | ({"late": 1.0} if taken > 20 else {})
"""


@pytest.mark.parametrize(("policy_on", "paced"), [("pc", True), ("target", True), ("target", False)])
def test_the_plant_takes_the_steps_that_it_takes_in_the_model_and_no_more(tmp_path, caplog, policy_on, paced):
    (plant := tmp_path / "table.py").write_text(PROFILE)
    rig, model = Bench(tmp_path, policy_on, paced=paced, plant=str(plant)), find_plant(str(plant))({})
    assert not paced or all(finding.passed for finding in rig.check().values())
    for policy in (None, random_policy(model.signature, HIDDEN)):
        ours, simulated = run(rig, task := job(policy, 40, seed=3)), run_job(model, task)
        assert (ours.ending, ours.metrics) == ("truncated", pytest.approx({"per_step": 1 / 40, "late": 1}))
        np.testing.assert_allclose(ours.observations, simulated.observations, atol=1e-3)
    assert "metrics failed" not in caplog.text


def test_a_plant_without_a_reference_is_compared_with_nothing(tmp_path):
    for plant, expected in (("pendulum", False), (SLIDER, True)):
        (folder := tmp_path / str(expected)).mkdir()
        with closing(Bench(folder, plant=plant).bridge()) as bridge:
            assert bridge.has_reference == expected
