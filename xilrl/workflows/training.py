"""Starting and resuming runs."""

import logging
import os
import shutil
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from xilrl.errors import XilrlError
from xilrl.master.fleet import Fleet
from xilrl.master.keys import Guests, KeyFolder
from xilrl.master.learners.learner import require_master_extra
from xilrl.minion.local import LocalMinions
from xilrl.plants.catalogue import BUILT_IN_PLANTS, find_plant
from xilrl.protocol.job import Task
from xilrl.protocol.messages import MalformedMessageError, Welcome, decode, encode
from xilrl.protocol.ticket import KeyPair
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.config import Config
from xilrl.runs.config_file import Overrides, load_config
from xilrl.runs.episodes import EpisodeStore
from xilrl.runs.folder import Launch, Run, RunInfo
from xilrl.runs.history import History, find_checkpoint
from xilrl.runs.status import Status
from xilrl.workflows.experiment import plan_schedule, require_match, resolve, with_own_cycles
from xilrl.workflows.rigs import require_passed, require_usable, virtual_rig

log = logging.getLogger(__name__)

Watch = Callable[[Status], None]
"""Is called several times a second with the run's status."""

MAX_LOCAL_MINIONS = 256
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
    watch: Watch | None = None,
) -> Status:
    """Train with a master and minions on this machine. `parent` is a checkpoint to start from, `rig` a rig file."""
    return _start(load_config(config, overrides), Run(out), Launch(minions=minions, rig=_absolute(rig)), parent, watch)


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
    return _start(load_config(config, overrides), Run(out), Launch(listen=listen, keys=_absolute(keys)), parent, watch)


def resume(
    run: str | Path,
    *,
    overrides: Overrides | None = None,
    listen: str | None = None,
    keys: str | Path | None = None,
    minions: int | None = None,
    rig: str | Path | None = None,
    watch: Watch | None = None,
) -> Status:
    """Go on where a run stopped, with the minions that it had unless `listen`, `minions` or `rig` differ."""
    folder = Run.open(run)
    for key in overrides or {}:
        if not key.startswith(_CHANGEABLE_ON_RESUME):
            raise XilrlError(f"{key} cannot change within a run: start a new one with `--from {run}@last`")
    if listen and (minions is not None or rig):
        raise XilrlError(f"give --listen or {'--rig' if rig else '--minions'}, not both")
    with folder.locked(), ExitStack() as stack:
        config, info = folder.config(overrides), folder.info()
        last = History(folder).last()  # A damaged checkpoint is reported before anything is written.
        if last and last.algorithm == "clone":
            raise XilrlError(f"{run} holds a cloned controller: train it with `xilrl train CONFIG --from {run}`")
        launch = Launch(minions=minions, rig=_absolute(rig) or info.launch.rig)
        if minions is None and rig is None:
            launch = info.launch.replace(listen=listen or info.launch.listen, keys=_absolute(keys) or info.launch.keys)
        if info.launch.listen and config.stage == "hil" and not (launch.listen or launch.rig):
            raise XilrlError(f"{run} was trained on invited rigs: go on with --listen, or with --rig on this machine")
        info = info.replace(launch=launch)
        if not launch.listen:
            require_match(info.signature, resolve(config).signature, "the plant no longer suits this run")
        if config.algorithm.compile and not _has_compiler():
            raise XilrlError("this run compiles its updates: install g++, or resume with --set algorithm.compile=false")
        crew = _Crew(stack, folder, config, info)
        if overrides:
            folder.write_config(config)
        folder.write_info(info)
        return crew.train(watch)


def _start(config: Config, run: Run, launch: Launch, source: str | Path | None, watch: Watch | None) -> Status:
    """Everything that can be refused is checked before the folder gets its first file."""
    run.check_vacant()
    origin, parent = find_checkpoint(source) if source else (None, None)
    config, signature = resolve(config, parent)
    if parent:
        _check_network(config, parent)
    plan_schedule(config, signature, "check")
    config, files = with_own_cycles(_with_compile_choice(config))
    lineage = f"{origin.folder.absolute()}@{parent.progress.cycle}" if origin and parent else None
    info = RunInfo(id=uuid.uuid4().hex[:12], signature=signature, parent=lineage, launch=launch)
    info = info.replace(trained=bool(parent and parent.trained))
    with ExitStack() as stack:
        crew = _Crew(stack, run, config, info)
        run.folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(run.locked())
        run.create(info, config, files, parent)
        return crew.train(watch)


class _Crew:
    """The listening fleet and, for a local run, the tickets of its own minions."""

    def __init__(self, stack: ExitStack, run: Run, config: Config, info: RunInfo) -> None:
        require_master_extra()
        self._run, self._launch = run, info.launch
        built_in = config.plant.name in BUILT_IN_PLANTS
        self._own_plant = None if built_in else config.plant.name
        task = Task(
            run=info.id,
            stage=config.stage,
            signature=info.signature,
            plant=config.plant.name if built_in else None,
            parameters=config.plant.parameters,
            trained=info.trained,
        )
        try:
            decode(encode(Welcome(task=task)))
        except (MalformedMessageError, OverflowError) as error:
            raise XilrlError(f"plant.parameters are too large to send: let the plant read a file. {error}") from None
        self._guests = Guests(master=KeyPair.generate())
        local_hil = config.stage == "hil" and not info.launch.listen
        self._virtual = local_hil and config.plant.name == "egr" and not info.launch.rig
        self._rig = None if info.launch.listen else info.launch.rig
        if info.launch.listen:
            guests = KeyFolder(info.launch.keys).guests
        else:
            _check_rig(config, info) if self._rig or self._virtual else _check_local(config, info.launch)
            guests = lambda: self._guests  # noqa: E731
        store = EpisodeStore(run.episode_folder)
        self._fleet = Fleet(info.launch.listen or "127.0.0.1:0", guests, task, config.fleet, store)
        stack.callback(self._fleet.close)

    def train(self, watch: Watch | None) -> Status:
        if not self._virtual:
            return self._train(self._rig, watch)
        log.warning("No --rig was given, so this run uses the unpaced virtual rig, not hardware.")
        with virtual_rig(self._run.virtual_rig_folder, paced=False, hidden=self._run.config().algorithm.hidden) as rig:
            require_passed(rig)
            return self._train(str(rig.absolute()), watch)

    def _train(self, rig: str | None, watch: Watch | None) -> Status:
        run, tickets = self._run, []
        if not self._launch.listen:
            for number in range(1 if rig else self._launch.minions or min(os.cpu_count() or 1, 8)):
                self._guests, ticket = self._guests.invite(f"local-{number + 1}", self._fleet.address)
                tickets.append(ticket)
        run.pause_file.unlink(missing_ok=True)
        # The minions set up their plants while this process imports RLlib.
        with self._fleet, LocalMinions(tickets, None if rig else self._own_plant, run.minion_folder, rig) as minions:
            from xilrl.master.trainer import Trainer

            def attend(status: Status) -> None:
                minions.supervise(status.progress.cycle)
                if watch:
                    watch(status)

            config, info = run.config(), run.info()
            return Trainer(run, config, plan_schedule(config, info.signature, info.id), self._fleet, attend).train()


def _absolute(path: str | Path | None) -> str | None:
    return str(Path(path).absolute()) if path else None


def _check_local(config: Config, launch: Launch) -> None:
    if launch.minions is not None and not 1 <= launch.minions <= MAX_LOCAL_MINIONS:
        raise XilrlError(f"--minions must be between 1 and {MAX_LOCAL_MINIONS}, not {launch.minions}")
    if config.plant.name is None:
        raise XilrlError("training on this machine needs plant.name. For a plant on other PCs, use `xilrl master`")
    if (stage := find_plant(config.plant.name).stage) != config.stage:
        raise XilrlError(f'the config has stage = "{config.stage}", but {config.plant.name} is a {stage} plant')
    if stage == "hil":
        raise XilrlError("hardware is served by its own `xilrl minion`: start this run with `xilrl master`")


def _check_rig(config: Config, info: RunInfo) -> None:
    if config.stage != "hil":
        raise XilrlError('--rig needs a config with stage = "hil", such as the preset egr-hil')
    if info.launch.minions not in (None, 1):
        raise XilrlError("a rig has one minion: leave out --minions, or use `xilrl master` for several rigs")
    if info.launch.rig:
        require_usable(info.launch.rig, config, info.signature, trained=info.trained)
    elif config.plant.parameters:
        raise XilrlError("plant.parameters do not reach a rig: set them in a gap file for `xilrl rig virtual --gap`")


def _check_network(config: Config, parent: Checkpoint) -> None:
    theirs = {
        "hidden": [len(layer.bias) for layer in parent.policy.layers[:-1]],
        "activation": parent.policy.activation,
    }
    for key, value in theirs.items():
        if getattr(config.algorithm, key) != value:
            raise XilrlError(f"the checkpoint in --from needs algorithm.{key} = {value!r}")


def _with_compile_choice(config: Config) -> Config:
    """Decided once and stored with the run, because the two modes round differently."""
    algorithm = config.algorithm
    share_per_cycle = config.stop.share_done(1, algorithm.steps_per_cycle, 0)
    long_run = algorithm.updates_per_cycle > share_per_cycle * _UPDATES_THAT_REPAY_COMPILING
    wanted = long_run and config.stage == "mil" if algorithm.compile is None else algorithm.compile
    return config.replace(algorithm=algorithm.replace(compile=wanted and _has_compiler()))


def _has_compiler() -> bool:
    return shutil.which(os.environ.get("CXX", "g++")) is not None
