"""One trial, in a worker process of Ray's: an ordinary run that is resumed, and that reports as it goes."""

import math
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ray import tune

from xilrl.errors import RunStoppedError, XilrlError
from xilrl.launch.plant import require_unedited
from xilrl.launch.training import resume_run
from xilrl.runs.folder import Launch, Run
from xilrl.runs.status import Status
from xilrl.sweeps.cluster.connection import scratch_folder
from xilrl.sweeps.cluster.working_directory import name_on_node
from xilrl.sweeps.objective import Objective
from xilrl.sweeps.planning import require_simulated
from xilrl.sweeps.records import Trial
from xilrl.sweeps.stopping import MILESTONES
from xilrl.sweeps.syncer import Syncer

_REPORT_EVERY_S = 2.0
_PREDECESSOR_S = 15.0


class Orders(NamedTuple):
    """What is the same for all trials."""

    folder: Path
    """Of their runs, at home."""
    objective: Objective
    minions: int
    depot: Any = None
    """Only on a cluster."""


class _StoppedEarlyError(XilrlError):
    pass


def run_trial(config: dict[str, str], orders: Orders) -> None:
    """Whatever the run raises would be raised again, so it is reported. Tune retries only a process that is lost."""
    trial = Trial.model_validate_json(config["trial"])
    try:
        with _workplace(trial, orders) as (run, syncer):
            trial = _Attendant(trial, run, syncer, orders).train()
    except _StoppedEarlyError:
        raise SystemExit from None
    except Exception as error:
        trial = trial.replace(
            state="failed", problem=str(error) if isinstance(error, XilrlError) else traceback.format_exc()
        )
    tune.report({"trial": trial.model_dump_json()})


@contextmanager
def _workplace(trial: Trial, orders: Orders) -> Iterator[tuple[Run, Syncer | None]]:
    if (depot := orders.depot) is None:
        run, deadline = Run(orders.folder / trial.name), time.monotonic() + _PREDECESSOR_S
        while run.has_master() and time.monotonic() < deadline:  # The workers of a killed sweep take a moment to end.
            time.sleep(0.2)
        yield run, None
        return
    with scratch_folder() as scratch:
        run = Run(Path(scratch, trial.name))
        files = ray.get(depot.fetch.remote(trial.name))
        syncer = Syncer(run.folder, files, lambda *changes: ray.get(depot.store.remote(trial.name, *changes)))
        run.write_config(run.config({"plant.name": name_on_node(str(run.config().plant.name))}))
        try:
            yield run, syncer
        finally:
            syncer.send_home(last=True)


class _Attendant:
    def __init__(self, trial: Trial, run: Run, syncer: Syncer | None, orders: Orders) -> None:
        self._trial, self._run, self._syncer, self._orders = trial, run, syncer, orders
        self._config, self._signature = run.config(), run.info().signature
        self._reported_at = -math.inf

    def train(self) -> Trial:
        require_simulated(self._config)
        require_unedited(self._config.plant.name, "mil", self._run.info().fingerprint, "start a new sweep")
        status = resume_run(self._run, None, Launch(minions=self._orders.minions), self._watch)
        if status.state != "finished":
            raise RunStoppedError(f"it was {status.state}")
        return self._as_of(status).replace(state="finished")

    def _watch(self, status: Status) -> None:
        at_milestone = any(self._trial.share_done < share <= status.share_done for share in MILESTONES)
        if not at_milestone and time.monotonic() < self._reported_at + _REPORT_EVERY_S:
            return
        self._trial, self._reported_at = self._as_of(status), time.monotonic()
        if self._syncer:
            self._syncer.send_home(last=False)
        try:
            tune.report({"trial": self._trial.model_dump_json()})
        except SystemExit:  # That is how Tune ends a trial.
            raise _StoppedEarlyError("the sweep stopped it") from None

    def _as_of(self, status: Status) -> Trial:
        progress, objective = status.progress, self._orders.objective
        return self._trial.replace(
            share_done=status.share_done,
            validated=progress.best is not None or progress.cycle >= self._config.validation.every,
            figures=objective.measure(progress.best, self._signature),
            reference=objective.measure(progress.reference, self._signature),
        )
