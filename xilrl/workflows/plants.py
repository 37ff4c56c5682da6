"""Trying a config's plant before there is an agent."""

from pathlib import Path
from typing import TYPE_CHECKING

from xilrl.config.loading import Overrides, load_config
from xilrl.errors import XilrlError
from xilrl.launch.evaluator import simulated, with_cycle
from xilrl.launch.plant import open_plant, opened_plant, require_simulated
from xilrl.launch.spec import RunSpec, resolve
from xilrl.runs.score import Comparison

if TYPE_CHECKING:
    from xilrl.minion.environment import PlantEnvironment


def simulate(
    config: str | Path,
    *,
    cycle: str | Path | None = None,
    speed_unit: str | None = None,
    overrides: Overrides | None = None,
) -> Comparison:
    """The reference controller alone."""
    with simulated(load_config(config, with_cycle(overrides, cycle, speed_unit))) as evaluator:
        if not evaluator.has_reference:
            raise XilrlError(f"{evaluator.spec.config.plant.name} has no reference controller to simulate")
        return Comparison(reference=evaluator.score(None))


def check(config: str | Path, *, overrides: Overrides | None = None) -> list[str]:
    """The problems of a config's plant. An empty list means none."""
    from xilrl.plants.check import check_plant

    settings = load_config(config, overrides)
    resolve(settings)  # With a plant of its own, which is closed before any reset, as a master's is.
    with opened_plant(settings) as plant:
        return check_plant(plant)


def make_env(config: str | Path, *, overrides: Overrides | None = None) -> "PlantEnvironment":
    """A config's task as a Gymnasium environment."""
    from xilrl.minion.environment import PlantEnvironment

    settings = load_config(config, overrides)
    require_simulated(settings)
    plant = open_plant(settings)
    schedule = RunSpec.of_plant(settings, plant).schedule
    return PlantEnvironment(plant, settings.reward, schedule.training_drives, schedule.episode_steps)
