"""From a user's wishes to a plan. Everything that can be refused is refused here, before Ray starts."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import tomli_w

from xilrl.config.loading import Overrides, config_path, load_config
from xilrl.config.schema import Config
from xilrl.disk import read_toml
from xilrl.errors import XilrlError
from xilrl.launch.figures import require_figures
from xilrl.launch.launcher import MAX_LOCAL_MINIONS
from xilrl.launch.new_run import prepare
from xilrl.launch.plant import fingerprint_of, opened_plant, require_unedited
from xilrl.launch.spec import RunSpec, resolve
from xilrl.plants.catalogue import find_plant
from xilrl.runs.folder import Launch
from xilrl.runs.history import find_checkpoint
from xilrl.sweeps.cluster.connection import require_reachable
from xilrl.sweeps.cluster.working_directory import WorkingDirectory
from xilrl.sweeps.folder import Placement, Plan, TrialTable
from xilrl.sweeps.objective import Objective
from xilrl.sweeps.space import (
    Axis,
    Range,
    Space,
    Values,
    describe,
    grid,
    grid_size,
    has_range,
    parse_axis,
    plain,
    probes,
)

MAX_TRIALS = 1000


def plan_sweep(
    source: str | Path,
    overrides: Overrides,
    vary: Mapping[str, object],
    *,
    seeds: int | None,
    samples: int | None,
    rank_by: str,
    require: Sequence[str],
    early_stop: bool,
    parent: str | Path | None,
    placement: Placement,
) -> tuple[Plan, TrialTable, bytes]:
    """What `Sweep.create` needs."""
    if both := vary.keys() & overrides.keys():
        raise XilrlError(f"{min(both)} is both varied and fixed: leave it out of --set or of --vary")
    base = load_config(source, overrides)
    space = {key: _typed(source, overrides, key, parse_axis(key, given)) for key, given in vary.items()}
    seed_list = _seeds(space.pop("seed", None), seeds, base.seed)
    searching = _is_search(space, samples, len(seed_list))
    require_simulated(base)
    base = resolve(base).config
    overrides = {key: plain(key, value) for key, value in overrides.items()} | _pinned(base, space)
    objective = Objective.read(rank_by, [*base.require, *require], base.reward)
    parent = _pinned_checkpoint(parent) if parent else None

    for seed in seed_list:
        Config.parse({"seed": seed}, "--seeds")
    settings = _distinct(source, overrides, probes(space) if searching else grid(space))
    if len(settings) == 1 < grid_size(space):
        raise XilrlError(f"varying {', '.join(space)} changes nothing in this config")
    configs = [_checked(config, overrides, values, parent, objective) for values, config in settings]
    _require_figures(configs[0], objective)
    same_validation = all(_test(config) == _test(configs[0]) for config in configs)

    plants = sorted({str(config.plant.name) for config in configs})
    plan = Plan(
        workdir=str(Path.cwd()),
        overrides={key: value for key, value in overrides.items() if key != "plant.gap"},  # The copy has it.
        space=space,
        settings=min(samples or 0, grid_size(space)) if searching else len(settings),
        seeds=seed_list,
        parent=parent,
        plants=plants,
        fingerprints={name: fingerprint_of(name, "mil") for name in plants},
        yardstick=objective,
        same_validation=same_validation,
        # A setting that is behind may be the only one that will meet a requirement, or may face a harder test.
        early_stop=early_stop and same_validation and not objective.requirements,
        placement=placement,
    )
    check_placement(plan)
    table = TrialTable(settings=[], trials={})
    for values, _ in [] if searching else settings:
        table.add(values, seed_list)
    return plan, table, _copy(config_path(source), base)


def require_simulated(config: Config) -> None:
    """Asked before the plant is opened, which for hardware may already move something."""
    if config.plant.name is None:
        raise XilrlError("a sweep needs a plant that it can start itself: set plant.name")
    if config.stage != "mil" or find_plant(config.plant.name).stage != "mil":
        raise XilrlError('a sweep never drives a rig: it needs stage = "mil" and a simulated plant')


def require_same_plants(plan: Plan) -> None:
    for name, fingerprint in plan.fingerprints.items():
        require_unedited(name, "mil", fingerprint, "start a new sweep")


def check_placement(plan: Plan) -> None:
    ray, parallel, minions = plan.placement.ray, plan.placement.parallel, plan.placement.minions
    most_parallel = MAX_TRIALS if ray else MAX_LOCAL_MINIONS // max(minions, 1)
    for option, value, most in (("--minions", minions, MAX_LOCAL_MINIONS), ("--parallel", parallel, most_parallel)):
        if value is not None and not 1 <= value <= most:
            raise XilrlError(f"{option} must be between 1 and {most}, not {value}")
    if ray:
        WorkingDirectory.of(*plan.plants)
        require_reachable(ray)


def _typed(source: str | Path, overrides: Overrides, key: str, axis: Axis) -> Axis:
    """`1..3` means whole numbers only where the key needs them, or where only the plant knows."""
    if not isinstance(axis, Range) or not axis.whole or key.startswith("plant.parameters."):
        return axis
    try:
        load_config(source, {**overrides, key: float(axis.low)})
    except XilrlError:
        return axis
    return axis.replace(low=float(axis.low), high=float(axis.high))


def _seeds(listed: Axis | None, count: int | None, first: int) -> list[int]:
    if listed is None:
        if count is not None and not 1 <= count <= MAX_TRIALS:
            raise XilrlError(f"--seeds must be between 1 and {MAX_TRIALS}, not {count}")
        return list(range(first, first + (count or 1)))
    if count is not None or isinstance(listed, Range):
        raise XilrlError("give the seeds either as --seeds N or as a list, such as --vary seed=3,7,11")
    return [Config.parse({"seed": seed}, "--vary").seed for seed in listed]


def _is_search(space: Space, samples: int | None, seeds: int) -> bool:
    if not space and seeds == 1:
        raise XilrlError("there is nothing to sweep: give --vary KEY=VALUES, --seeds N or both")
    if samples is None and has_range(space):
        raise XilrlError("a range is searched, so say how many settings to try: --samples N")
    if samples is not None and samples < 1:
        raise XilrlError(f"--samples must be at least 1, not {samples}")
    settings = min(grid_size(space), samples or math.inf)
    if settings * seeds > MAX_TRIALS:
        raise XilrlError(
            f"{settings:,} settings with {seeds} seed(s) each are more than the {MAX_TRIALS} trials that a sweep may "
            "have. Give fewer values, or search among them with a smaller --samples"
        )
    return has_range(space) or settings < grid_size(space)


def _pinned(base: Config, space: Space) -> Values:
    """The files that the config names, which its copy in the sweep's folder would not find.

    Validation drives the training's cycles unless it has its own, so it is given them where those vary.
    """
    validation = base.validation.drive_cycles
    if "episodes.drive_cycles" in space:
        validation = validation or base.episodes.drive_cycles
    files = {
        "plant.name": base.plant.name,
        "episodes.drive_cycles": base.episodes.drive_cycles,
        "validation.drive_cycles": validation,
    }
    return {key: plain(key, value) for key, value in files.items() if value and key not in space}


def _copy(path: Path, base: Config) -> bytes:
    """With the gap's tables in place of its file, which may be edited while the sweep runs."""
    if base.plant.gap is None:
        return path.read_bytes()
    tree = read_toml(path)
    tree.setdefault("plant", {})["gap"] = base.plant.gap
    return tomli_w.dumps(tree).encode()


def _pinned_checkpoint(reference: str | Path) -> str:
    """`RUN@best` may move while the sweep runs."""
    run, checkpoint = find_checkpoint(reference)
    return f"{run.folder.absolute()}@{checkpoint.progress.cycle}"


def _distinct(source: str | Path, overrides: Overrides, settings: Iterable[Values]) -> list[tuple[Values, Config]]:
    """Settings that differ only in the table of an algorithm that they do not use are one."""
    found: dict[str, tuple[Values, Config]] = {}
    for values in settings:
        config = load_config(source, {**overrides, **values})
        found.setdefault(config.model_dump_json(), (values, config))
    return list(found.values())


def _checked(config: Config, overrides: Overrides, values: Values, parent: str | None, objective: Objective) -> Config:
    try:
        require_simulated(config)
        if not config.stop.share_done(1, 1, 1):
            raise XilrlError("a trial must end: set stop.cycles, stop.steps or stop.plant_hours")
        spec = prepare(config, {**overrides, **values}, Launch(), parent).spec
        spec.signature.reward_factors(objective.reward)
    except XilrlError as error:
        raise XilrlError(f"with {describe(values)}: {error}" if values else str(error)) from None
    return spec.config


def _test(config: Config) -> object:
    """All that decides what a validation asks of an agent."""
    roads = config.validation.drive_cycles or config.episodes.drive_cycles
    return config.plant, config.vary, config.validation.episodes, roads or config.episodes.steps


def _require_figures(config: Config, objective: Objective) -> None:
    with opened_plant(config) as plant:
        require_figures(RunSpec.of_plant(config, plant), plant, objective.requirements, objective.figure)
