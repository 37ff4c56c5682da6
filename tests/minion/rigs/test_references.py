from contextlib import closing
from datetime import timedelta

import numpy as np
import pytest

from tests.minion.rigs.bench import approve, rig_job
from xilrl.minion.rigs import references

REFERENCE = rig_job(policy=None, purpose="validate")


def drive(rig, job=REFERENCE):
    with closing(rig.bridge(approved=False)) as bridge:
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
