from contextlib import closing
from datetime import timedelta

import numpy as np
import pytest

from tests.minion.rigs.bench import approve, rig_job
from tests.minion.rigs.test_additions import ROOM
from tests.minion.rigs.toy import HIDDEN, ToyRig
from tests.room import Room, with_memory
from tests.samples import job, random_policy
from xilrl.cli.comparison import show_comparison
from xilrl.minion.rigs import references
from xilrl.runs.score import Comparison, Score

REFERENCE = rig_job(policy=None, purpose="validate")


def drive(rig, job=REFERENCE, run=None):
    with closing(rig.bridge(approved=False, run=run)) as bridge:
        return bridge.run(job)


@pytest.fixture
def rig(bench):
    rig = bench("target")
    approve(rig.path)
    return rig


def test_the_reference_is_driven_once_and_then_costs_no_rig_time(rig):
    first, resets = drive(rig), rig.machine.faults.resets
    second = drive(rig, REFERENCE.replace(id="another-run"))
    assert rig.machine.faults.resets == resets
    assert (first.timing.recorded, second.plant_s, second.timing.spent.validation_s) == (None, 0, 0)
    assert second.timing.recorded
    assert second.metrics == first.metrics
    np.testing.assert_array_equal(second.terms, first.terms)


@pytest.mark.parametrize(
    "job",
    [
        rig_job(purpose="validate"),
        rig_job(policy=None, purpose="train"),
        rig_job(31, policy=None, purpose="validate"),
        rig_job(policy=None, purpose="validate", start_s=1200),
        rig_job(policy=None, purpose="validate", seed=2),
    ],
)
def test_any_other_job_is_driven(rig, job):
    drive(rig)
    assert drive(rig, job).plant_s > 0


@pytest.mark.parametrize("event", ["check", "age", "damage"])
def test_the_record_ends(rig, monkeypatch, event):
    drive(rig)
    if event == "check":
        approve(rig.path)
    elif event == "age":
        monkeypatch.setattr(references, "_VALID_FOR", timedelta(0))
    else:
        (path,) = rig.path.parent.glob("logbook/*.references/*")
        path.write_bytes(path.read_bytes()[:-9])
    assert drive(rig).plant_s > 0


def test_a_drive_that_was_cut_is_not_kept(bench):
    rig = bench("target", {"faults": [{"kind": "nan", "at_s": 1.0, "duration_s": 0.2}]})
    approve(rig.path)
    assert drive(rig).ending == "interrupted"
    assert drive(rig).ending == "truncated"


def test_a_record_serves_a_run_with_other_columns_as_a_new_drive_would(bench, policy_on):
    signature, task = with_memory(Room.signature).with_residual(0.25).priced_by({"travel": 1}), job(None, 20)
    rig = bench(policy_on, plant=ROOM)
    approve(rig.path)
    drive(rig, task)
    recalled = drive(rig, task, signature)
    approve(rig.path)
    driven = drive(rig, task, signature)
    assert (recalled.plant_s, driven.plant_s > 0, recalled.terms[:, 1].sum() > 1) == (0, True, True)
    np.testing.assert_allclose(recalled.terms, driven.terms, atol=1e-4)
    np.testing.assert_allclose(recalled.observations[:-1], driven.observations[:-1], atol=1e-4)
    assert drive(rig, task).fits(Room.signature)


@pytest.mark.parametrize(
    ("policy_on", "keys", "shows_present", "travel"),
    [
        ("pc", {"reference": "reference valve"}, False, 18),
        ("pc", {}, False, 9),
        ("pc", {"reference": {"variable": "reference valve", "high": 1.0}}, False, 9),
        ("pc", {"readback": None}, False, None),
        ("target", {"readback": None}, True, 9),
        ("target", {}, False, None),
    ],
)
@pytest.mark.usefixtures("shared_builds")
def test_its_travel_comes_from_what_the_rig_shows_or_is_said_to_be_missing(
    tmp_path, capsys, policy_on, keys, shows_present, travel
):
    signature = Room.signature.priced_by({"travel": 1})
    rig = ToyRig(tmp_path, signature, policy_on, [30.0], lambda sample, _: [sample, sample + 1], {"valve": keys})
    rig.reference, rig.own_controller = lambda measured: [2.0 * measured[0]], lambda actuators: actuators + 1
    rig.shows_present, factors = shows_present, signature.reward_factors({"travel": 1})
    with closing(rig.bridge()) as bridge:
        driven, recalled = (Score.of([bridge.run(job(None, 10))], factors, signature) for _ in range(2))
        agent = Score.of([bridge.run(job(random_policy(signature, HIDDEN), 10))], factors, signature)
    expected = {"error": -10, "travel": -travel} if travel else {"error": -10}
    assert driven.parts == recalled.parts == pytest.approx(expected)
    assert driven.unscored == recalled.unscored == (() if travel else ("travel",))
    show_comparison(Comparison(agent=agent, reference=recalled))
    _, returns, *rest = capsys.readouterr().out.splitlines()
    assert ("%" in returns, "return lacks travel" in "".join(rest)) == (bool(travel), not travel)
