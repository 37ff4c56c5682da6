"""Starting and resuming runs."""

from contextlib import ExitStack
from pathlib import Path

from xilrl.config.loading import Overrides, load_config
from xilrl.config.schema import Config
from xilrl.errors import XilrlError
from xilrl.master.verdicts import Verdicts
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.episodes import EpisodeStore
from xilrl.runs.folder import Launch, Run, RunInfo
from xilrl.runs.history import History
from xilrl.runs.status import Status
from xilrl.workflows.blueprint import first_fingerprint, has_compiler, prepare
from xilrl.workflows.crew import Crew, Watch
from xilrl.workflows.experiment import plan_schedule, require_match, require_unedited, resolve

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
    asked = Launch(listen=listen, keys=_absolute(keys), minions=minions, rig=_absolute(rig), ray=ray)
    with folder.locked(), ExitStack() as stack:
        config, info = folder.config(overrides), folder.info()
        last = History(folder).last()  # A damaged checkpoint is reported before anything is written.
        if last and last.algorithm == "clone":
            raise XilrlError(f"{run} holds a cloned controller: train it with `xilrl train CONFIG --from {run}`")
        if last and config == folder.config() and _is_finished(folder, config, info, last):
            return folder.status()
        launch = _relaunch(info.launch, asked)
        if info.launch.listen and config.stage == "hil" and not (launch.listen or launch.rig):
            raise XilrlError(f"{run} was trained on invited rigs: go on with --listen, or with --rig on this machine")
        if config.stage == "hil" and last and not info.rig:
            _require_same_rig_file(folder, info.launch, launch)
        info = info.replace(launch=launch)
        if not launch.listen:
            require_match(info.signature, resolve(config).signature, "the plant no longer suits this run")
        starts_over = not (last and last.progress.cycle) and not len(EpisodeStore(folder.episode_folder))
        if starts_over:  # Nothing has been learned or paid for, so the plant may have been mended.
            info = info.replace(fingerprint=first_fingerprint(config), rig=None)
        elif config.stage == "mil" or not launch.listen:
            remedy = f"start a new run with {f'`--from {run}@last`' if last else 'it'}"
            require_unedited(launch.rig or config.plant.name, config.stage, info.fingerprint, remedy)
        if config.algorithm.compile and not has_compiler():
            raise XilrlError("this run compiles its updates: install g++, or resume with --set algorithm.compile=false")
        crew = Crew(stack, folder, config, info)
        if overrides:
            folder.write_config(config)
        if starts_over:
            History(folder).path(0).unlink(missing_ok=True)
        folder.write_info(info)
        return crew.train(watch)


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
    blueprint = prepare(settings, overrides or {}, launch, source)
    with ExitStack() as stack:
        crew = Crew(stack, run, blueprint.config, blueprint.info)
        stack.enter_context(run.locked())
        run.create(*blueprint)
        return crew.train(watch)


def _is_finished(run: Run, config: Config, info: RunInfo, last: Checkpoint) -> bool:
    """The status alone does not tell: people move checkpoints away, and edit the limits in the run's config."""
    status = run.status()
    if status.state != "finished" or status.progress.cycle != last.progress.cycle:
        return False
    verdicts = Verdicts(config, plan_schedule(config, info.signature, info.id))
    if verdicts.is_void(last.validation) or verdicts.is_void(last.progress.reference):
        return False
    if config.stage == "hil":
        verdicts.reset_s = EpisodeStore(run.episode_folder).usage.longest_reset_s
    return verdicts.reason_to_stop(last.progress) is not None


def _require_same_rig_file(run: Run, before: Launch, after: Launch) -> None:
    """For a run that has not recorded its rig, the rig file is all there is to go by."""
    if before.listen or after.listen or before.rig == after.rig or (before.rig and not Path(before.rig).exists()):
        return
    raise XilrlError(
        f"{run.folder} was trained on {before.rig or 'the virtual rig'}, and scores of two rigs do not compare: "
        f"resume it without --rig, or start a new stage with `--from {run.folder}`"
    )


def _relaunch(before: Launch, asked: Launch) -> Launch:
    """A run that had a rig keeps it, even where it is asked for minions of its own."""
    if asked.minions is not None or asked.rig or asked.ray:
        return Launch(minions=asked.minions, rig=asked.rig or before.rig, ray=asked.ray)
    launch = before.replace(keys=asked.keys or before.keys)
    return launch.replace(listen=asked.listen, ray=None) if asked.listen else launch


def _absolute(path: str | Path | None) -> str | None:
    return str(Path(path).absolute()) if path else None
