"""What becomes of a trial whose task does not return. Ray is not started."""

from unittest.mock import Mock

import pytest
from ray.exceptions import RayTaskError, WorkerCrashedError

from xilrl import XilrlError
from xilrl.sweeps.dispatch import _settle
from xilrl.sweeps.study import Study


def raised(cause):
    """As `ray.get` raises it."""
    lines = f'Traceback (most recent call last):\n  File "model.py", line 3, in step\n{cause!r}'
    return RayTaskError("run_trial", lines, cause, "ray::run_trial", 1, "127.0.0.1").as_instanceof_cause()


@pytest.mark.parametrize(
    ("error", "state", "problem"),
    [
        (raised(XilrlError("no licence")), "failed", "no licence"),
        (
            raised(OSError("disk full")),
            "failed",
            """ray::run_trial() (pid=1, ip=127.0.0.1)\n  File "model.py", line 3, in step\nOSError('disk full')""",
        ),
        (WorkerCrashedError(), "waiting", None),
    ],
)
def test_an_error_fails_only_its_trial_and_a_lost_one_waits_again(planned, monkeypatch, error, state, problem):
    monkeypatch.setattr("ray.get", Mock(side_effect=error))
    study = Study(sweep := planned(seeds=2))
    _settle(study, trial := study.next_trial(), task=None)
    assert sweep.table().trials[trial.name] == trial.replace(state=state, problem=problem)
