"""Starting and resuming runs."""

import os
import shutil
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from xilrl.errors import XilrlError, suggest
from xilrl.protocol.signature import Signature
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.config import Config
from xilrl.runs.config_file import Overrides, load_config
from xilrl.runs.folder import Launch, Run, RunInfo
from xilrl.runs.history import History, find_checkpoint
from xilrl.runs.schedule import Schedule
from xilrl.runs.status import Status
from xilrl.workflows.crew import Crew, Watch
from xilrl.workflows.experiment import plan_schedule, require_match, resolve, with_own_cycles
from xilrl.workflows.transfer import plan_transfer

_UPDATES_THAT_REPAY_COMPILING = 60_000
_CHANGEABLE_ON_RESUME = ("stop.", "fleet.", "checkpoints.", "validation.every", "algorithm.compile")


def train(
    config: str | Path,
    out: str | Path,
    *,
    overrides: Overrides | None = None,
    minions: int | None = None,
    parent: str | Path | None = None,
    rig: str | Path | None = None,
    ray: str | None = None,
    watch: Watch | None = None,
) -> Status:
    """Train with a master and its own minions: on this machine, or on the Ray cluster at `ray`.

    `parent` is a checkpoint to start from, `rig` a rig file.
    """
    launch = Launch(minions=minions, rig=_absolute(rig), ray=ray)
    return _start(config, overrides, Run(out), launch, parent, watch)


def run_master(
    config: str | Path,
    out: str | Path,
    listen: str,
    *,
    overrides: Overrides | None = None,
    parent: str | Path | None = None,
    keys: str | Path | None = None,
    watch: Watch | None = None,
) -> Status:
    """Train with the invited minions that connect to `listen`."""
    return _start(config, overrides, Run(out), Launch(listen=listen, keys=_absolute(keys)), parent, watch)


def resume(
    run: str | Path,
    *,
    overrides: Overrides | None = None,
    listen: str | None = None,
    keys: str | Path | None = None,
    minions: int | None = None,
    rig: str | Path | None = None,
    ray: str | None = None,
    watch: Watch | None = None,
) -> Status:
    """Go on where a run stopped, with the minions that it had unless `listen`, `minions`, `rig` or `ray` differ."""
    folder = Run.open(run)
    for key in overrides or {}:
        if not key.startswith(_CHANGEABLE_ON_RESUME):
            raise XilrlError(f"{key} cannot change within a run: start a new one with `--from {run}@last`")
    if listen and (minions is not None or rig or ray):
        raise XilrlError(f"give --listen or {'--rig' if rig else '--ray' if ray else '--minions'}, not both")
    with folder.locked(), ExitStack() as stack:
        config, info = folder.config(overrides), folder.info()
        last = History(folder).last()  # A damaged checkpoint is reported before anything is written.
        if last and last.algorithm == "clone":
            raise XilrlError(f"{run} holds a cloned controller: train it with `xilrl train CONFIG --from {run}`")
        launch = Launch(minions=minions, rig=_absolute(rig) or info.launch.rig, ray=ray)
        if minions is None and rig is None and ray is None:
            launch = info.launch.replace(listen=listen or info.launch.listen, keys=_absolute(keys) or info.launch.keys)
            launch = launch.replace(ray=None) if listen else launch
        if info.launch.listen and config.stage == "hil" and not (launch.listen or launch.rig):
            raise XilrlError(f"{run} was trained on invited rigs: go on with --listen, or with --rig on this machine")
        info = info.replace(launch=launch)
        if not launch.listen:
            require_match(info.signature, resolve(config).signature, "the plant no longer suits this run")
        if config.algorithm.compile and not _has_compiler():
            raise XilrlError("this run compiles its updates: install g++, or resume with --set algorithm.compile=false")
        crew = Crew(stack, folder, config, info)
        if overrides:
            folder.write_config(config)
        folder.write_info(info)
        return crew.train(watch)


class Blueprint(NamedTuple):
    """What `Run.create` needs."""

    info: RunInfo
    config: Config
    files: dict[str, bytes]
    parent: Checkpoint | None


def prepare(config: Config, launch: Launch, source: str | Path | None, overrides: Overrides | None = None) -> Blueprint:
    """Check a new run, which starts from the checkpoint `source`, without writing anything.

    `overrides` are those that `config` already has.
    """
    origin, parent = find_checkpoint(source) if source else (None, None)
    config, signature = resolve(config, parent)
    _check_twin(config, signature)
    _check_budget(config, plan_schedule(config, signature, "check"), transferred=parent is not None)
    info = RunInfo(id=uuid.uuid4().hex[:12], signature=signature, launch=launch)
    files: dict[str, bytes] = {}
    if origin and parent:
        info = info.replace(parent=f"{origin.folder.absolute()}@{parent.progress.cycle}", trained=parent.trained)
        parent, inheritance, files = plan_transfer(origin, parent, config, signature, overrides or {})
        info = info.replace(inheritance=inheritance)
    config, cycles = with_own_cycles(_with_compile_choice(config))
    return Blueprint(info, config, files | cycles, parent)


def _start(
    config: str | Path,
    overrides: Overrides | None,
    run: Run,
    launch: Launch,
    source: str | Path | None,
    watch: Watch | None,
) -> Status:
    """Everything that can be refused is checked before the folder gets its first file."""
    settings = load_config(config, overrides)
    run.check_vacant()
    blueprint = prepare(settings, launch, source, overrides)
    with ExitStack() as stack:
        crew = Crew(stack, run, blueprint.config, blueprint.info)
        run.folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(run.locked())
        run.create(*blueprint)
        return crew.train(watch)


def _absolute(path: str | Path | None) -> str | None:
    return str(Path(path).absolute()) if path else None


def _check_twin(config: Config, signature: Signature) -> None:
    if not config.uses_twin:
        return
    if config.algorithm.name != "ppo":
        raise XilrlError(f"the twin is for PPO: {config.algorithm.name} replays episodes itself. Remove twin.enabled")
    measured, disturbances = [signal.name for signal in signature.measured], config.twin.disturbances
    if disturbances is None and config.episodes.drive_cycles:
        raise XilrlError(
            "set twin.disturbances to the signals that the driver decides and the controller hardly moves, "
            f"out of {', '.join(measured)}. Or set twin.enabled = false"
        )
    for name in disturbances or []:
        if name not in measured:
            raise XilrlError(f"twin.disturbances: '{name}' is no measured observation: {suggest(name, measured)}")
    if set(measured) <= set(disturbances or []):
        raise XilrlError("twin.disturbances lists every observation: leave out those that the actions move")


def _check_budget(config: Config, schedule: Schedule, *, transferred: bool) -> None:
    validations, hours = 2 + transferred, config.stop.plant_hours
    needed_h = schedule.plant_s(config.algorithm.steps_per_cycle, validations, reset_s=0) / 3600
    if config.stage == "hil" and hours and hours < needed_h:
        raise XilrlError(
            f"stop.plant_hours = {hours:g} leaves no time to learn: one cycle and the {validations} validations around "
            f"it take {needed_h:.3g} h, and the resets more. Raise it, or shorten the validation"
        )


def _with_compile_choice(config: Config) -> Config:
    """Decided once and stored with the run, because the two modes round differently."""
    algorithm = config.algorithm
    share_per_cycle = config.stop.share_done(1, algorithm.steps_per_cycle, 0)
    long_run = algorithm.updates_per_cycle > share_per_cycle * _UPDATES_THAT_REPAY_COMPILING
    wanted = long_run and config.stage == "mil" if algorithm.compile is None else algorithm.compile
    return config.replace(algorithm=algorithm.replace(compile=wanted and _has_compiler()))


def _has_compiler() -> bool:
    return shutil.which(os.environ.get("CXX", "g++")) is not None
