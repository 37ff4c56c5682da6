"""Running controllers on this machine, without a master."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from xilrl.errors import XilrlError
from xilrl.plants.catalogue import users_code
from xilrl.plants.plant import Plant
from xilrl.protocol.policy import Policy
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.config import Config
from xilrl.runs.config_file import Overrides, load_config
from xilrl.runs.history import find_checkpoint
from xilrl.runs.score import Comparison, Score
from xilrl.workflows.experiment import (
    open_plant,
    opened_plant,
    plan_schedule,
    require_match,
    resolve,
    with_plant_defaults,
)
from xilrl.workflows.rigs import require_usable

if TYPE_CHECKING:
    from xilrl.minion.environment import PlantEnvironment


def evaluate(
    run: str | Path,
    *,
    cycle: str | Path | None = None,
    speed_unit: str | None = None,
    overrides: Overrides | None = None,
    rig: str | Path | None = None,
) -> Comparison:
    """A checkpoint's agent beside the reference controller, on the run's validation or on `cycle`.

    With `rig`, both drive on that rig, and the reference is its own controller.
    """
    folder, checkpoint = find_checkpoint(run)
    settings = folder.config(_with_cycle(overrides, cycle, speed_unit))
    if rig:
        return _on_rig(rig, settings, checkpoint)
    with _simulated(settings) as (config, plant):
        require_match(checkpoint.policy.signature, plant.signature, "the plant no longer suits this checkpoint")
        return Comparison(
            agent=score(config, plant, checkpoint.policy),
            reference=score(config, plant, None) if plant.has_reference else None,
            cycle=checkpoint.progress.cycle,
        )


def simulate(
    config: str | Path,
    *,
    cycle: str | Path | None = None,
    speed_unit: str | None = None,
    overrides: Overrides | None = None,
) -> Comparison:
    """The reference controller alone."""
    with _simulated(load_config(config, _with_cycle(overrides, cycle, speed_unit))) as (settings, plant):
        if not plant.has_reference:
            raise XilrlError(f"{settings.plant.name} has no reference controller to simulate")
        return Comparison(reference=score(settings, plant, None))


def check(config: str | Path, *, overrides: Overrides | None = None) -> list[str]:
    """The problems of a config's plant. An empty list means none."""
    from xilrl.plants.check import check_plant

    settings = load_config(config, overrides)
    resolve(settings)
    with opened_plant(settings) as plant:
        return check_plant(plant)


def make_env(config: str | Path, *, overrides: Overrides | None = None) -> "PlantEnvironment":
    """A config's task as a Gymnasium environment."""
    from xilrl.minion.environment import PlantEnvironment

    settings = load_config(config, overrides)
    plant = open_plant(settings)
    schedule = plan_schedule(with_plant_defaults(settings, plant), plant.signature, "gym")
    return PlantEnvironment(plant, settings.reward, schedule.training_drives, schedule.episode_steps)


def _with_cycle(overrides: Overrides | None, cycle: str | Path | None, speed_unit: str | None) -> Overrides:
    chosen = {"validation.drive_cycles": [cycle], "episodes.drive_cycles": [cycle]} if cycle else {}
    return {**(overrides or {}), **chosen, **({"episodes.speed_unit": speed_unit} if speed_unit else {})}


def _on_rig(rig: str | Path, config: Config, checkpoint: Checkpoint) -> Comparison:
    signature = checkpoint.policy.signature
    file = require_usable(rig, config, signature, trained=checkpoint.trained)
    schedule, factors = plan_schedule(config, signature, "evaluation"), signature.reward_factors(config.reward)
    from xilrl.minion.rigs.bridge import Bridge

    with closing(Bridge(file, trained=checkpoint.trained)) as bridge:
        agent, reference = (
            Score.of([bridge.run(job) for job in schedule.validation_jobs(policy, 0)], factors)
            for policy in (checkpoint.policy, None)
        )
    return Comparison(agent=agent, reference=reference, cycle=checkpoint.progress.cycle)


@contextmanager
def _simulated(config: Config) -> Iterator[tuple[Config, Plant]]:
    with opened_plant(config) as plant:
        if plant.stage != "mil":
            raise XilrlError(f"{config.plant.name} is hardware, which only `xilrl minion` drives")
        yield with_plant_defaults(config, plant), plant


def score(config: Config, plant: Plant, policy: Policy | None) -> Score:
    factors = plant.signature.reward_factors(config.reward)
    jobs = plan_schedule(config, plant.signature, "evaluation").validation_jobs(policy, 0)
    from xilrl.minion.rollout import (
        run_job,  # Only now, so that a mistake is reported without waiting for numba.
    )

    with users_code("the plant failed"):
        return Score.of([run_job(plant, job) for job in jobs], factors)
