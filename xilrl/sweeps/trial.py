"""One trial, in a worker process of Ray's: an ordinary run that is resumed, and that reports as it goes."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from xilrl.errors import RunStoppedError, XilrlError
from xilrl.launch.plant import require_unedited
from xilrl.launch.training import resume_run
from xilrl.runs.folder import Launch, Run
from xilrl.runs.status import Status
from xilrl.sweeps.cluster.connection import scratch_folder
from xilrl.sweeps.cluster.working_directory import name_on_node
from xilrl.sweeps.folder import Plan, Trial
from xilrl.sweeps.planning import require_simulated
from xilrl.sweeps.study import MILESTONES
from xilrl.sweeps.syncer import Changes, Files, Syncer

_REPORT_EVERY_S = 2.0
_PREDECESSOR_S = 15.0


class Report(NamedTuple):
    trial: Trial
    changes: Changes


def run_trial(trial: Trial, plan: Plan, run: Run, files: Files | None, relay: Any) -> Trial:
    """In the folder of `run`, or on a cluster in a copy of its `files`."""

    def tell(latest: Trial, changes: Changes) -> bool:
        nonlocal trial
        trial = latest
        # While a task waits in `ray.get`, Ray lends its CPUs to the next one.
        return bool(relay.tell.remote(Report(trial, changes)).future().result())

    if files is None:
        deadline = time.monotonic() + _PREDECESSOR_S
        while run.has_master() and time.monotonic() < deadline:  # The workers of a killed sweep take a moment to end.
            time.sleep(0.2)
        return _train(trial, plan, run, lambda latest: tell(latest, Changes({}, [])))
    with scratch_folder() as scratch:
        copy = Run(Path(scratch, trial.name))
        syncer = Syncer(copy.folder, files)
        copy.write_config(copy.config({"plant.name": name_on_node(str(copy.config().plant.name))}))
        try:
            return _train(trial, plan, copy, lambda latest: tell(latest, syncer.changes(last=False)))
        finally:
            tell(trial, syncer.changes(last=True))


def _train(trial: Trial, plan: Plan, run: Run, may_go_on: Callable[[Trial], bool]) -> Trial:
    config, info = run.config(), run.info()
    require_simulated(config)
    require_unedited(config.plant.name, "mil", info.fingerprint, "start a new sweep")
    reported_at = -math.inf

    def as_of(status: Status) -> Trial:
        return trial.replace(
            share_done=status.share_done,
            validated=status.progress.best is not None or status.progress.cycle >= config.validation.every,
            figures=plan.objective.measure(status.progress.best, info.signature),
            reference=plan.objective.measure(status.progress.reference, info.signature),
        )

    def watch(status: Status) -> None:
        nonlocal trial, reported_at
        at_milestone = any(trial.share_done < share <= status.share_done for share in MILESTONES)
        if at_milestone or time.monotonic() >= reported_at + _REPORT_EVERY_S:
            trial, reported_at = as_of(status), time.monotonic()
            if not may_go_on(trial):
                raise XilrlError("the sweep stopped it")

    status = resume_run(run, None, Launch(minions=plan.placement.minions), watch)
    if status.state != "finished":
        raise RunStoppedError(f"it was {status.state}")
    return as_of(status).replace(state="finished")
