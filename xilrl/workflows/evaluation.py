"""Running controllers on this machine, without a master."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from xilrl.errors import XilrlError
from xilrl.minion.rigs.rig_file import RigFile
from xilrl.plants.catalogue import users_code
from xilrl.plants.plant import Plant
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job
from xilrl.protocol.policy import Policy
from xilrl.protocol.signature import Signature
from xilrl.runs.config import Config
from xilrl.runs.config_file import Overrides, load_config
from xilrl.runs.history import find_checkpoint
from xilrl.runs.matrix import Case, Matrix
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
from xilrl.workflows.transfer import carried_policy

if TYPE_CHECKING:
    from xilrl.minion.environment import PlantEnvironment
    from xilrl.runs.trace_files import TraceFolder, TraceFormat


_MOST_CASES = 1000

_Driver = Callable[[Job], Episode]


class _Plan(NamedTuple):
    case: Case
    config: Config


def evaluate(
    run: str | Path,
    *,
    cycle: str | Path | None = None,
    speed_unit: str | None = None,
    overrides: Overrides | None = None,
    rig: str | Path | None = None,
    traces: str | Path | None = None,
    trace_format: "TraceFormat" = "csv",
) -> Comparison:
    """A checkpoint's agent beside the reference controller, on the run's validation or on `cycle`.

    With `rig`, both drive on that rig, and the reference is its own controller. `traces` is a folder for the signals.
    """
    matrix = evaluate_matrix(
        run,
        cycles=[cycle] if cycle else [],
        speed_unit=speed_unit,
        overrides=overrides,
        rig=rig,
        traces=traces,
        trace_format=trace_format,
    )
    return matrix.cases[0].comparison


def evaluate_matrix(
    run: str | Path,
    *,
    cycles: Sequence[str | Path] = (),
    vary: Mapping[str, Sequence[Any]] | None = None,
    speed_unit: str | None = None,
    overrides: Overrides | None = None,
    rig: str | Path | None = None,
    traces: str | Path | None = None,
    trace_format: "TraceFormat" = "csv",
) -> Matrix:
    """`evaluate` on each of `cycles`, with each combination of the config values in `vary`.

    Every case is checked before the first is driven.
    """
    folder, checkpoint = find_checkpoint(run)
    policy, overrides = checkpoint.policy, overrides or {}
    if rig:
        policy = carried_policy(policy, RigFile.read(rig).signature, f"the checkpoint does not suit {rig}")
    plans = [
        _Plan(case, folder.config(_with_cycle({**overrides, **case.settings}, case.drive_cycle, speed_unit)))
        for case in _cases(cycles, vary or {}, overrides)
    ]
    if rig and any(plan.config.plant != folder.config().plant for plan in plans):
        raise XilrlError("the plant's settings do not reach a rig: set the conditions on the rig itself")
    for plan in plans:
        policy.signature.reward_factors(plan.config.reward)
        if rig:
            require_usable(rig, plan.config, policy.signature, trained=checkpoint.trained)
            plan_schedule(plan.config, policy.signature, "evaluation")
        elif len(plans) > 1:
            with _on_plant(plan.config, policy) as (config, _, _):
                plan_schedule(config, policy.signature, "evaluation")
    files = _trace_folder(Path(traces), trace_format, plans[0].config, policy) if traces else None

    def compare(case: Case, config: Config, drive: _Driver, has_reference: bool) -> Case:
        def recorded(job: Job) -> Episode:
            episode = drive(job.replace(traces=files is not None))
            if files:
                files.add(case, job, episode)
            return episode

        agent = _score(config, policy.signature, policy, recorded)
        reference = _score(config, policy.signature, None, recorded) if has_reference else None
        return case.replace(comparison=Comparison(agent=agent, reference=reference, cycle=checkpoint.progress.cycle))

    if rig:
        from xilrl.minion.rigs.bridge import Bridge

        with closing(Bridge(RigFile.read(rig), trained=checkpoint.trained)) as bridge:
            return Matrix(cases=tuple(compare(case, config, bridge.run, True) for case, config in plans))
    cases = []
    for case, config in plans:
        with _on_plant(config, policy) as bench:
            cases.append(compare(case, *bench))
    return Matrix(cases=tuple(cases))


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


def _cases(cycles: Sequence[str | Path], vary: Mapping[str, Sequence[Any]], overrides: Overrides) -> list[Case]:
    if isinstance(cycles, str | Path):
        raise XilrlError(f"cycles needs a list, such as [{str(cycles)!r}]")
    for key, values in vary.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise XilrlError(f"{key} needs a list of at least one value, not {values!r:.60}")
        if key in overrides or (cycles and key.endswith(".drive_cycles")):
            raise XilrlError(f"{key} is both varied and fixed: leave out one of the two")
    if (count := math.prod(map(len, vary.values())) * (len(cycles) or 1)) > _MOST_CASES:
        raise XilrlError(f"these are {count:,} cases, and one evaluation takes at most {_MOST_CASES:,}")
    names: list[str | None] = [str(cycle) for cycle in cycles] or [None]
    return [
        Case.parse({"drive_cycle": name, "settings": dict(zip(vary, values, strict=True))}, "--vary")
        for name, *values in product(names, *vary.values())
    ]


def _trace_folder(folder: Path, format: "TraceFormat", config: Config, policy: Policy) -> "TraceFolder":
    from xilrl.runs.trace_files import TraceFolder
    from xilrl.workflows.plant_views import view_of

    return TraceFolder(folder, format, policy, view_of(config, policy.signature).trace_units)


@contextmanager
def _on_plant(config: Config, policy: Policy) -> Iterator[tuple[Config, _Driver, bool]]:
    with _simulated(config) as (settings, plant):
        require_match(policy.signature, plant.signature, "the plant no longer suits this checkpoint")
        yield settings, partial(_run, plant), plant.has_reference


@contextmanager
def _simulated(config: Config) -> Iterator[tuple[Config, Plant]]:
    with opened_plant(config) as plant:
        if plant.stage != "mil":
            raise XilrlError(f"{config.plant.name} is hardware, which only `xilrl minion` drives")
        yield with_plant_defaults(config, plant), plant


def score(config: Config, plant: Plant, policy: Policy | None) -> Score:
    return _score(config, plant.signature, policy, partial(_run, plant))


def _score(config: Config, signature: Signature, policy: Policy | None, drive: _Driver) -> Score:
    factors = signature.reward_factors(config.reward)
    jobs = plan_schedule(config, signature, "evaluation").validation_jobs(policy, 0)
    return Score.of([drive(job) for job in jobs], factors)


def _run(plant: Plant, job: Job) -> Episode:
    from xilrl.minion.rollout import run_job  # Only now, so that a mistake is reported without waiting for numba.

    with users_code("the plant failed"):
        return run_job(plant, job)
