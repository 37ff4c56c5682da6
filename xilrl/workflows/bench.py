"""Scoring controllers on this machine, without a master."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from xilrl.config.loading import Overrides
from xilrl.config.schema import Config
from xilrl.errors import XilrlError
from xilrl.plants.catalogue import users_code
from xilrl.plants.plant import Plant
from xilrl.plants.watchdog import Watchdog, reporting_to
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature
from xilrl.runs.score import Comparison, Score
from xilrl.workflows.experiment import opened_plant, plan_schedule, with_plant_defaults

Recorder = Callable[[Job, Episode], None]
"""Is given each episode as it ends, with its traces."""


class Bench(NamedTuple):
    """A plant or a rig, and the config whose validation is driven on it."""

    config: Config
    signature: Signature
    has_reference: bool
    drive: Callable[[Job], Episode]

    @classmethod
    def of(cls, plant: Plant, config: Config) -> Self:
        return cls(with_plant_defaults(config, plant), plant.signature, plant.has_reference, partial(drive, plant))

    def compare(self, policy: Policy, record: Recorder | None = None) -> Comparison:
        agent = self.score(policy, record)
        return Comparison(agent=agent, reference=self.score(None, record) if self.has_reference else None)

    def score(self, policy: Policy | None, record: Recorder | None = None) -> Score:
        """None stands for the reference controller."""
        factors, episodes = self.signature.reward_factors(self.config.reward), []
        for job in plan_schedule(self.config, self.signature, "evaluation").validation_jobs(policy, 0):
            episodes.append(self.drive(job.replace(traces=record is not None)))
            if record:
                record(job, episodes[-1])
        return Score.of(episodes, factors, self.signature)


@contextmanager
def simulated(config: Config) -> Iterator[Bench]:
    with opened_plant(config) as plant:
        if plant.stage != "mil":
            raise XilrlError(
                f"{config.plant.name} is hardware, which only `xilrl train`, `evaluate` and `minion` drive"
            )
        yield Bench.of(plant, config)


def with_cycle(overrides: Overrides | None, cycle: str | Path | None, speed_unit: str | None) -> Overrides:
    chosen = {"validation.drive_cycles": [cycle], "episodes.drive_cycles": [cycle]} if cycle else {}
    return {**(overrides or {}), **chosen, **({"episodes.speed_unit": speed_unit} if speed_unit else {})}


def drive(plant: Plant, job: Job, explore: Floats | None = None) -> Episode:
    from xilrl.minion.rollout import run_job  # Only now, so that a mistake is reported without waiting for numba.
    from xilrl.plants.compiled import CompiledPlant

    if isinstance(plant, CompiledPlant):
        return run_job(plant, job, explore)
    watchdog = Watchdog(plant.hang_after_s)
    with users_code("the plant failed"), watchdog.watching("reset"):
        return run_job(reporting_to(watchdog, plant), job, explore)
