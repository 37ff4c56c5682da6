"""Starting a run and going on with one. All that can be refused is refused before anything is written."""

from contextlib import ExitStack
from pathlib import Path

from xilrl.config.loading import Overrides, load_config
from xilrl.errors import XilrlError
from xilrl.launch.autotuning import announce_findings
from xilrl.launch.launcher import Join, Launcher, Watch
from xilrl.launch.new_run import has_compiler, prepare
from xilrl.launch.plant import first_fingerprint, require_unedited
from xilrl.launch.spec import RunSpec, require_suitable_plant
from xilrl.master.stopping import StoppingCriteria
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.episodes import EpisodeStore
from xilrl.runs.folder import Launch, Run
from xilrl.runs.history import History
from xilrl.runs.status import Status

_CHANGEABLE_ON_RESUME = ("stop.", "fleet.", "checkpoints.", "validation.every", "algorithm.compile")


def start_run(
    run: Run,
    config: str | Path,
    overrides: Overrides | None,
    launch: Launch,
    parent: str | Path | None,
    watch: Watch | None,
    join: Join | None = None,
) -> Status:
    settings = load_config(config, overrides)
    run.check_vacant()
    new = prepare(settings, overrides or {}, launch, parent)
    with ExitStack() as stack:
        launcher = Launcher(stack, run, new.spec, new.info, join)
        stack.enter_context(run.locked())
        new.create(run)
        if parent is None:
            announce_findings(new.spec)
        return launcher.train(RunSpec.of_run(run), watch)  # With its own copies of drive cycles, as on any resume.


def resume_run(
    run: Run, overrides: Overrides | None, asked: Launch, watch: Watch | None, join: Join | None = None
) -> Status:
    """With the minions that the run had, unless others are `asked` for."""
    name = run.folder
    for key in overrides or {}:
        if not key.startswith(_CHANGEABLE_ON_RESUME):
            raise XilrlError(f"{key} cannot change within a run: start a new one with `--from {_heir_of(run)}`")
    with run.locked(), ExitStack() as stack:
        spec, info = RunSpec.of_run(run, overrides), run.info()
        config, status, store = spec.config, run.status(), EpisodeStore(run.episode_folder)
        last = History(run).last()  # A damaged checkpoint is reported before anything is written.
        if last and last.algorithm == "clone":
            raise XilrlError(f"{name} holds a cloned controller: train it with `xilrl train CONFIG --from {name}`")
        if last and run.config(overrides) == run.config() and _is_finished(status, spec, store, last):
            factors = spec.signature.reward_factors(config.reward)
            return status.replace(progress=status.progress.with_terms_named(spec.signature, factors))
        launch = _relaunch(info.launch, asked)
        if info.launch.listen and config.stage == "hil" and not (launch.listen or launch.rig):
            raise XilrlError(f"{name} was trained on invited rigs: go on with --listen, or with --rig on this machine")
        if config.stage == "hil" and last and not info.rig:
            _require_same_rig_file(run, info.launch, launch)
        info = info.replace(launch=launch)
        if config.plant.name and not launch.listen:
            require_suitable_plant(spec)
        starts_over = not (last and last.progress.cycle) and not len(store)
        if starts_over:  # Nothing has been learned or paid for, so the plant may have been mended.
            info = info.replace(fingerprint=first_fingerprint(config), rig=None)
        elif config.stage == "mil" or not launch.listen:
            remedy = f"start a new run with {f'`--from {_heir_of(run)}`' if last else 'it'}"
            require_unedited(launch.rig or config.plant.name, config.stage, info.fingerprint, remedy)
        if config.algorithm.compile and not has_compiler():
            raise XilrlError("this run compiles its updates: install g++, or resume with --set algorithm.compile=false")
        launcher = Launcher(stack, run, spec, info, join)
        if overrides:
            run.write_config(config)
        if starts_over:
            History(run).path(0).unlink(missing_ok=True)
        run.write_info(info)
        return launcher.train(spec, watch)


def _heir_of(run: Run) -> str:
    """A rig takes only a validated agent, which the last one may not be."""
    return f"{run.folder}{'@last' if run.config().stage == 'mil' else ''}"


def _is_finished(status: Status, spec: RunSpec, store: EpisodeStore, last: Checkpoint) -> bool:
    """The status alone does not tell: people move checkpoints away, and edit the limits in the run's config."""
    if status.state != "finished" or status.progress.cycle != last.progress.cycle:
        return False
    stopping = StoppingCriteria(spec.config, spec.schedule, lambda: store.usage)
    if stopping.is_void(last.validation) or stopping.is_void(last.progress.reference):
        return False
    return stopping.reason_to_stop(last.progress) is not None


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
