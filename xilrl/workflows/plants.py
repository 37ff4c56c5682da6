"""Trying a config's plant before there is an agent."""

from pathlib import Path
from typing import TYPE_CHECKING

from xilrl.config.loading import Overrides, load_config
from xilrl.config.variation import extremes
from xilrl.errors import XilrlError
from xilrl.launch.evaluator import simulated, with_cycle
from xilrl.launch.figures import require_figures
from xilrl.launch.plant import open_plant, opened_plant, require_simulated, variants_of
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
    """The problems of a config's plant, also at both ends of `[vary]`. An empty list means none."""
    from xilrl.plants.check import check_plant

    settings = load_config(config, overrides)
    spec = resolve(settings)  # With a plant of its own, which is closed before any reset, as a master's is.
    with opened_plant(settings) as plant:
        if (problems := check_plant(plant)) or settings.stage != "mil":
            return problems
        require_figures(spec, plant, settings.requirements)
        with variants_of(settings, plant) as variants:
            return [
                f"with the {end} value of each range in [vary], which is a float if it is a number: {problem}"
                for end, variation in zip(("first", "last"), extremes(settings.vary), strict=False)
                for problem in check_plant(variants.plant(variation))
            ]


def make_env(config: str | Path, *, overrides: Overrides | None = None) -> "PlantEnvironment":
    """A config's task as a Gymnasium environment."""
    from xilrl.minion.environment import PlantEnvironment

    settings = load_config(config, overrides)
    require_simulated(settings)
    plant = open_plant(settings)
    schedule = RunSpec.of_plant(settings, plant).schedule
    return PlantEnvironment(plant, settings.reward, schedule.training_drives, schedule.episode_steps)
