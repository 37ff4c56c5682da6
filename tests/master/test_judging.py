from types import SimpleNamespace

import pytest

from tests.samples import random_policy, slider_config, slider_episode
from xilrl.config.loading import load_config
from xilrl.launch.spec import resolve
from xilrl.master.judging import Judge

WHOLE, FAILED = slider_episode([1.0] * 20), slider_episode([1.0] * 2, "failed")


def judge_of(folder, requirement, agent=(), reference=(WHOLE,) * 4):
    spec = resolve(load_config(slider_config(folder, require=[requirement], validation={"episodes": 4, "unseen": 4})))
    collector = SimpleNamespace(validate=lambda jobs: list(agent if jobs[0].policy else reference))
    return Judge(spec.config, spec.signature, spec.schedule, collector)


@pytest.mark.parametrize("failing", ["agent", "reference"])
def test_a_failure_on_a_new_scenario_does_not_lower_a_required_term(tmp_path, failing):
    episodes = {"agent": [WHOLE] * 4, "reference": [WHOLE] * 4, failing: [WHOLE, WHOLE, FAILED, FAILED]}
    best = SimpleNamespace(policy=random_policy(), progress=SimpleNamespace(reference=True, cycle=1))
    (one,) = judge_of(tmp_path, "distance <= 0.8 * reference", **episodes).unseen(best, 0).agent.compliance
    assert (one.value, one.limit) == pytest.approx((1, 0.8))


@pytest.mark.parametrize(
    ("requirement", "warns"),
    [("return >= 1.1 * reference", True), ("return >= 0.9 * reference", False), ("distance <= 1.1 * reference", False)],
)
def test_a_multiple_of_a_negative_figure_that_asks_for_less_is_pointed_out(tmp_path, caplog, requirement, warns):
    judge = judge_of(tmp_path, requirement)
    judge.require_figures(judge.validate(None, 0, None)[0])
    assert ("the limit is -22 against its -20" in caplog.text) == bool(caplog.text) == warns
