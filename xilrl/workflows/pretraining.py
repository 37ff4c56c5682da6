"""Cloning a controller, to start training from it."""

import time
from pathlib import Path

from xilrl.config.loading import Overrides, load_config
from xilrl.errors import XilrlError
from xilrl.launch.autotuning import autotuned
from xilrl.launch.cloning import CloneReport, clone, store_clone
from xilrl.launch.evaluator import Evaluator
from xilrl.launch.spec import resolved
from xilrl.launch.teacher import Teacher
from xilrl.master.extra import require_master_extra
from xilrl.runs.folder import Run
from xilrl.workflows.recorded_data import Data, read_recordings


def pretrain(
    config: str | Path,
    out: str | Path,
    *,
    data: Data | None = None,
    overrides: Overrides | None = None,
) -> CloneReport:
    """Clone the controller in `data`, which names files and folders, or without it the plant's reference."""
    started, run = time.monotonic(), Run(out)
    run.check_vacant()
    require_master_extra()
    with resolved(load_config(config, overrides)) as (spec, model):
        if spec.signature.is_residual:
            raise XilrlError("a correction starts as the reference controller, so it needs no clone: train it directly")
        spec = autotuned(spec, model).spec
        if data is None:
            teacher = Teacher(model, spec.schedule)
            recordings = teacher.record(None, spec.config.pretrain.steps)
            policy, report = clone(spec, recordings, teacher)
        else:
            recordings, notes = read_recordings(data, spec.signature, spec.config.pretrain)
            policy, report = clone(spec, recordings, None)
            report = report.replace(notes=notes + report.notes)
        if model is not None:
            report = report.replace(comparison=Evaluator.of(spec, model).compare(policy).replace(cycle=0))
    store_clone(run, spec, policy, recordings, report, time.monotonic() - started)
    return report
