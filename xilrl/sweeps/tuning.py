"""Ray Tune, led by a study."""

import os
from contextlib import ExitStack
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from xilrl.errors import XilrlError
from xilrl.sweeps.cluster.connection import connected, joined, scratch_folder
from xilrl.sweeps.cluster.working_directory import WorkingDirectory
from xilrl.sweeps.environment import FOR_WORKERS
from xilrl.sweeps.records import Trial
from xilrl.sweeps.study import Study
from xilrl.sweeps.syncer import Depot
from xilrl.sweeps.trial import Orders, run_trial

_RETRIES = 3


def run_trials(study: Study) -> None:
    plan, placement = study.plan, study.plan.placement
    orders = Orders(study.sweep.trial_folder, plan.objective, placement.minions)
    with ExitStack() as stack:
        if placement.ray:
            cluster = stack.enter_context(joined(placement.ray, WorkingDirectory.of(*plan.plants), FOR_WORKERS))
            _require_room(placement.minions)
            at_home = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
            orders = orders._replace(
                depot=ray.remote(num_cpus=0, scheduling_strategy=at_home)(Depot).remote(orders.folder)
            )
        else:
            cluster = stack.enter_context(connected("local", include_dashboard=False, **_resources(study)))
        tune.Tuner(
            tune.with_resources(tune.with_parameters(run_trial, orders=orders), {"cpu": placement.minions}),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(study),
                scheduler=_Scheduler(study),
                num_samples=-1,
                max_concurrent_trials=placement.parallel or max(cluster.cpus // placement.minions, 1),
                reuse_actors=True,  # Importing RLlib takes seconds.
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=stack.enter_context(scratch_folder()),
                failure_config=tune.FailureConfig(max_failures=_RETRIES),
                verbose=0,
            ),
        ).fit()


class _Searcher(Searcher):  # type: ignore[misc]
    def __init__(self, study: Study) -> None:
        super().__init__(metric="training_iteration", mode="max")  # Tune insists on one. The study has its own.
        self._study = study
        self._names: dict[str, str] = {}

    def suggest(self, trial_id: str) -> Any:
        if (trial := self._study.next_trial()) is None:
            return Searcher.FINISHED
        self._names[trial_id] = trial.name
        return {"trial": trial.model_dump_json()}

    def on_trial_complete(self, trial_id: str, result: object = None, error: bool = False) -> None:
        if error:
            problem = f"its process was lost {_RETRIES + 1} times. See {self._study.sweep.log_file}"
            self._study.fail(self._names[trial_id], problem)

    def save(self, checkpoint_path: str) -> None:
        """The study keeps itself."""


class _Scheduler(FIFOScheduler):  # type: ignore[misc]
    def __init__(self, study: Study) -> None:
        super().__init__()
        self._study = study

    def on_trial_result(self, tune_controller: object, trial: object, result: dict[str, Any]) -> Any:
        return self.CONTINUE if self._study.hear(Trial.model_validate_json(result["trial"])) else self.STOP


def _resources(study: Study) -> dict[str, int]:
    """Of our own Ray, whose object store stays nearly unused."""
    placement = study.plan.placement
    cpus = placement.parallel * placement.minions if placement.parallel else max(os.cpu_count() or 1, placement.minions)
    return {"num_cpus": cpus, "num_gpus": 0, "object_store_memory": 100 * 2**20}


def _require_room(cpus: int) -> None:
    """Tune would wait for ever. A cluster without any CPU is taken to be one that grows on demand."""
    largest = max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])
    if 0 < largest < cpus:
        raise XilrlError(
            f"a trial with --minions {cpus} needs {cpus} CPUs on one node, and the largest has {largest:g}: "
            "give --ray with fewer --minions"
        )
