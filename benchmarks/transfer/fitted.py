"""An ingredient on trial: the simulated diesel's parameters, fitted to the rig's opening validation."""

from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from xilrl.launch.spec import RunSpec
from xilrl.minion.rollout import run_job
from xilrl.plants.egr.parameters import EgrParameters
from xilrl.plants.egr.plant import EgrPlant
from xilrl.runs.episodes import EpisodeStore
from xilrl.runs.history import find_checkpoint

FREE = (
    *("air_path.egr_area_cm2", "air_path.egr_lag_s", "air_path.egr_cooler_effectiveness", "car.mass_kg"),
    *("turbo.turbine_efficiency", "ecu.boost_gain_per_kpa", "emissions.nox_g_per_kg", "emissions.soot_smoke_g_per_kg"),
)


def fitted_parameters(rig_run: Path) -> dict[str, float]:
    """Overrides under which the run's first agent drives in the model as it did on the rig."""
    run, first = find_checkpoint(f"{rig_run}@0")
    job = RunSpec.of_run(run).schedule.validation_jobs(first.policy, 0)[0]
    recorded = EpisodeStore(run.episode_folder).answer(job.id)
    places = [key.split(".") for key in FREE]
    defaults = np.array([getattr(getattr(EgrParameters(), part), key) for part, key in places])

    def signals(episode):
        return np.column_stack([episode.observations[1:], np.sqrt(episode.terms[:, :3])])

    def errors(logs):
        parameters = {}
        for (part, key), value in zip(places, defaults * np.exp(logs), strict=True):
            parameters.setdefault(part, {})[key] = float(value)
        wanted, found = signals(recorded), signals(run_job(EgrPlant(**parameters), job))
        return ((np.resize(found, wanted.shape) - wanted) / wanted.std(axis=0)).ravel()

    highest = [
        np.log(1 / value) if key.endswith(("iveness", "iency")) else 2
        for key, value in zip(FREE, defaults, strict=True)
    ]
    # The logarithms start at 1, because least_squares takes its differences in proportion to them.
    fit = least_squares(
        lambda x: errors(x - 1), np.ones(len(FREE)), bounds=(-1, np.add(highest, 1)), diff_step=0.03, max_nfev=15
    )
    return {f"plant.parameters.{key}": float(v) for key, v in zip(FREE, defaults * np.exp(fit.x - 1), strict=True)}
