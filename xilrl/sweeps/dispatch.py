"""Running a study's trials as Ray tasks, and answering what they report."""

import asyncio
import logging
import os
from contextlib import AbstractContextManager
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from rich.text import Text

from xilrl.errors import XilrlError
from xilrl.sweeps.cluster.connection import Cluster, connected, joined
from xilrl.sweeps.cluster.working_directory import WorkingDirectory
from xilrl.sweeps.folder import Plan, Trial
from xilrl.sweeps.study import Study
from xilrl.sweeps.syncer import read_files
from xilrl.sweeps.trial import Report, run_trial

log = logging.getLogger(__name__)


class _Relay:
    """An actor, because a task cannot call the process that started it. The study takes one report at a time."""

    def __init__(self) -> None:
        self._reports: asyncio.Queue[tuple[Report, asyncio.Future[bool]]] = asyncio.Queue()

    async def tell(self, report: Report) -> bool:
        self._reports.put_nowait((report, answer := asyncio.Future[bool]()))
        return await answer

    async def listen(self) -> Report:
        report, self._answer = await self._reports.get()
        return report

    async def answer(self, go_on: bool) -> Report:
        """And listen for the next."""
        self._answer.set_result(go_on)
        return await self.listen()


def run_trials(study: Study) -> None:
    plan, placement = study.plan, study.plan.placement
    with _ray_for(plan) as cluster:
        _require_room(placement.minions)
        parallel = placement.parallel or max(cluster.cpus // placement.minions, 1)
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        relay = ray.remote(num_cpus=0, scheduling_strategy=here)(_Relay).remote()
        task = ray.remote(num_cpus=placement.minions, max_retries=0)(run_trial)
        running: dict[Any, Trial] = {}
        heard = relay.listen.remote()
        while True:
            while len(running) < parallel and (trial := study.next_trial()):
                run = study.sweep.run(trial)
                files = read_files(run.folder) if placement.ray else None
                running[task.remote(trial, plan, run, files, relay)] = trial
            if not running:
                return
            [ready], _ = ray.wait([heard, *running])
            if ready == heard:
                trial, changes = ray.get(heard)
                changes.apply(study.sweep.run(trial).folder)
                heard = relay.answer.remote(study.hear(trial))
            else:
                _settle(study, running.pop(ready), ready)


def _settle(study: Study, trial: Trial, task: Any) -> None:
    """What a run has raised it would raise again, so only a trial whose process was lost gets another try."""
    try:
        study.hear(ray.get(task))
    except ray.exceptions.RayTaskError as error:
        traceback = Text.from_ansi(str(error)).plain
        study.fail(trial.name, str(error.cause) if isinstance(error.cause, XilrlError) else traceback)
    except ray.exceptions.RayError as error:
        log.warning("The process of trial %s was lost: %s", trial.name, error)
        study.lose(trial.name)


def _ray_for(plan: Plan) -> AbstractContextManager[Cluster]:
    address, parallel, minions = plan.placement.ray, plan.placement.parallel, plan.placement.minions
    if address:
        return joined(address, WorkingDirectory.of(*plan.plants))
    cpus = parallel * minions if parallel else max(os.cpu_count() or 1, minions)
    return connected("local", include_dashboard=False, num_cpus=cpus, num_gpus=0, object_store_memory=100 * 2**20)


def _require_room(cpus: int) -> None:
    """The task would wait for ever. A cluster without any CPU is taken to be one that grows on demand."""
    largest = max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])
    if 0 < largest < cpus:
        raise XilrlError(
            f"a trial with --minions {cpus} needs {cpus} CPUs on one node, and the largest has {largest:g}: "
            "give --ray with fewer --minions"
        )
