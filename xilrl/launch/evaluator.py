"""Scoring controllers on this machine, without a master."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from xilrl.config.loading import Overrides
from xilrl.config.schema import Config
from xilrl.errors import XilrlError
from xilrl.launch.plant import opened_plant, require_simulated
from xilrl.launch.rigs import RigTerms
from xilrl.launch.signatures import carried_policy, require_match
from xilrl.launch.spec import RunSpec
from xilrl.minion.rigs.bridges import describe_rig, open_bridge
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.plants.catalogue import users_code
from xilrl.plants.plant import Plant
from xilrl.plants.watchdog import Watchdog, reporting_to
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job, Task
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.folder import Run
from xilrl.runs.score import Comparison, Score

Recorder = Callable[[Job, Episode], None]
"""Is given each episode as it ends, with its traces."""


class Evaluator(NamedTuple):
    """Drives a spec's validation on a plant or a rig."""

    spec: RunSpec
    has_reference: bool
    drive: Callable[[Job], Episode]

    @classmethod
    def of(cls, spec: RunSpec, plant: Plant) -> Self:
        return cls(spec, plant.has_reference, partial(drive, plant, signature=spec.signature))

    def compare(self, policy: Policy, record: Recorder | None = None) -> Comparison:
        agent, reference = self.score(policy, record), self.score(None, record) if self.has_reference else None
        return Comparison(agent=agent.judged(self.spec.config.requirements, reference), reference=reference)

    def score(self, policy: Policy | None, record: Recorder | None = None) -> Score:
        """None stands for the reference controller."""
        (config, signature, schedule, _), episodes = self.spec, []
        for job in (jobs := schedule.validation_jobs(policy, 0)):
            episodes.append(self.drive(job.replace(traces=record is not None)))
            if record:
                record(job, episodes[-1])
        required = [one.figure for one in config.requirements]
        return Score.of(episodes, signature.reward_factors(config.reward), signature, jobs, required)


Evaluators = Generator[Evaluator, None, None]


@contextmanager
def simulated(config: Config) -> Iterator[Evaluator]:
    require_simulated(config)
    with opened_plant(config) as plant:
        yield Evaluator.of(RunSpec.of_plant(config, plant), plant)


def on_plants(configs: Sequence[Config], policy: Policy) -> tuple[Policy, Evaluators]:
    """An evaluator for each config, with a plant of its own. All are checked before the first is driven."""
    policy = _priced(policy, configs)
    for config in configs:
        policy.signature.reward_factors(config.reward)
    if len(configs) > 1:
        list(_plant_evaluators(configs, policy))
    return policy, _plant_evaluators(configs, policy)


def on_rig(rig: str | Path, configs: Sequence[Config], checkpoint: Checkpoint, run: Run) -> tuple[Policy, Evaluators]:
    """The policy as the rig takes it, and an evaluator for each config. All are checked before anything moves."""
    settled = run.config().plant if isinstance(describe_rig(rig), RigFile) else configs[0].plant
    if any(config.plant != settled for config in configs):
        raise XilrlError("the plant's settings do not reach a rig: set the conditions on the rig itself")
    terms = RigTerms.of(rig, configs[0])
    policy = carried_policy(checkpoint.policy, terms.signature, f"the checkpoint does not suit {rig}")
    policy = _priced(policy, configs)
    specs = [RunSpec.of(config, policy.signature) for config in configs]
    for spec in specs:
        terms.require_usable(spec, trained=checkpoint.trained)
    task = Task(
        run="evaluation",
        stage="hil",
        signature=policy.signature,
        plant=None,
        parameters=settled.parameters,
        trained=checkpoint.trained,
    )
    return policy, _rig_evaluators(rig, task, specs)


def _priced(policy: Policy, configs: Sequence[Config]) -> Policy:
    """With the travel term, if any of the configs names it."""
    return policy.replace(signature=policy.signature.priced_by([name for c in configs for name in c.named_figures]))


def _plant_evaluators(configs: Sequence[Config], policy: Policy) -> Evaluators:
    for config in configs:
        require_simulated(config)
        with opened_plant(config) as plant:
            require_match(policy.signature, plant.signature, "the plant no longer suits this checkpoint")
            spec = RunSpec.of_plant(config, plant)
            yield Evaluator.of(spec._replace(signature=policy.signature), plant)


def _rig_evaluators(rig: str | Path, task: Task, specs: Sequence[RunSpec]) -> Evaluators:
    """The rig is held from the first case to the last."""
    with closing(open_bridge(rig, task)) as bridge:
        for spec in specs:
            yield Evaluator(spec, bridge.has_reference, bridge.run)


def with_cycle(overrides: Overrides | None, cycle: str | Path | None, speed_unit: str | None) -> Overrides:
    chosen = {"validation.drive_cycles": [cycle], "episodes.drive_cycles": [cycle]} if cycle else {}
    return {**(overrides or {}), **chosen, **({"episodes.speed_unit": speed_unit} if speed_unit else {})}


def drive(plant: Plant, job: Job, explore: Floats | None = None, signature: Signature | None = None) -> Episode:
    from xilrl.minion.rollout import run_job  # Only now, so that a mistake is reported without waiting for numba.
    from xilrl.plants.compiled import CompiledPlant

    if isinstance(plant, CompiledPlant):
        return run_job(plant, job, explore, signature)
    watchdog = Watchdog(plant.hang_after_s)
    with users_code("the plant failed"), watchdog.watching("reset"):
        return run_job(reporting_to(watchdog, plant), job, explore, signature)
