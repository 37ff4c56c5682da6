"""The processes of a run: its master and, unless it waits for invited ones, its minions and perhaps a virtual rig."""

import logging
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from xilrl.config.schema import Config
from xilrl.errors import RigUnavailableError, XilrlError
from xilrl.launch.autotuning import cloned_reference
from xilrl.launch.exploration import announce_exploration
from xilrl.launch.rigs import RigTerms, rehearsal_rig
from xilrl.launch.spec import RunSpec
from xilrl.master.books import first_validator
from xilrl.master.extra import require_master_extra
from xilrl.master.fleet import Fleet
from xilrl.master.keys import Guests, KeyFolder
from xilrl.master.roster import Pins
from xilrl.minion.local import GRACE_S, LocalMinions, OwnMinions, rig_grace_s
from xilrl.minion.rigs.bridges import open_bridge
from xilrl.plants.catalogue import BUILT_IN_PLANTS, find_plant
from xilrl.protocol.job import Task
from xilrl.protocol.messages import MalformedMessageError, Welcome, decode, encode
from xilrl.protocol.ticket import KeyPair, Ticket
from xilrl.protocol.timing import RigIdentity
from xilrl.reports.live import reported
from xilrl.runs.episodes import EpisodeStore
from xilrl.runs.folder import Launch, Run, RunInfo
from xilrl.runs.status import Status

log = logging.getLogger(__name__)

Watch = Callable[[Status], None]
"""Is called several times a second with the run's status."""

MAX_LOCAL_MINIONS = 256


class Nodes(NamedTuple):
    """A cluster that has been joined."""

    host: str
    """This machine's address, as the other nodes know it."""
    cpus: int
    minions: Callable[[list[Ticket], Path], OwnMinions[Any]]
    """Makes minions from their tickets and the folder for their logs."""


Join = Callable[[str, str | None], AbstractContextManager[Nodes]]
"""Joins the cluster at an address, and takes the user's own plant along if there is one."""


class Launcher:
    """The listening fleet and, for a local run, the tickets of its own minions. Making one writes nothing."""

    def __init__(self, stack: ExitStack, run: Run, spec: RunSpec, info: RunInfo, join: Join | None) -> None:
        require_master_extra()
        config = spec.config
        self._run, self._launch = run, info.launch
        self._on_rigs = config.stage == "hil"
        self._grace_s = rig_grace_s(info.signature) if self._on_rigs else GRACE_S
        built_in = config.plant.name in BUILT_IN_PLANTS
        self._own_plant = None if built_in else config.plant.name
        task = Task(
            run=info.id,
            stage=config.stage,
            signature=info.signature,
            plant=config.plant.name if built_in else None,
            parameters=config.plant.parameters,
            gap=config.plant.gap,
            trained=info.trained,
            explore=info.explore,
        )
        try:
            decode(encode(Welcome(task=task)))
        except (MalformedMessageError, OverflowError) as error:
            raise XilrlError(f"plant.parameters are too large to send: let the plant read a file. {error}") from None
        if info.launch.ray and (config.stage != "mil" or info.launch.rig):
            raise XilrlError('--ray is for stage = "mil": a rig is served by a minion on its own PC')
        self._guests = Guests(master=KeyPair.generate())
        local_hil = config.stage == "hil" and not info.launch.listen
        self._virtual = local_hil and bool(config.plant.name) and not info.launch.rig
        self._rig = _check_rig(spec, info) if self._virtual or (info.launch.rig and not info.launch.listen) else None
        if self._rig and info.rig:
            _require_same_rig(run, info.rig, _identity(self._rig.name, task))
        if not (info.launch.listen or self._rig or self._virtual):
            _check_local(config, info.launch)
        guests = KeyFolder(info.launch.keys).guests if info.launch.listen else self._own_guests
        ray = info.launch.ray
        self._cluster = stack.enter_context(join(ray, self._own_plant)) if join and ray else None
        address = info.launch.listen or f"{self._cluster.host if self._cluster else '127.0.0.1'}:0"
        fleet = config.fleet.replace(spool_after_s=0.0) if config.uses_twin else config.fleet  # It needs all episodes.
        store = EpisodeStore(run.episode_folder)
        validator = first_validator(store) if self._on_rigs and not info.rig else None
        pins = Pins(info.fingerprint, info.rig, validator if validator in guests().invited else None)
        self._fleet = Fleet(address, guests, task, fleet, store, pins, self._keep)
        stack.callback(self._fleet.close)

    def _own_guests(self) -> Guests:
        return self._guests

    def _keep(self, pins: Pins) -> None:
        self._run.write_info(self._run.info().replace(fingerprint=pins.fingerprint, rig=pins.rig))

    def _book_the_rest(self) -> None:
        """A rig that is stopped in an episode tells its last seconds only as its minion ends."""
        if self._on_rigs:
            status = self._run.status()
            self._run.write_status(status.replace(progress=status.progress.booked(self._fleet.usage())))

    def train(self, spec: RunSpec, watch: Watch | None) -> Status:
        """`spec` is that of the run's folder."""
        if self._on_rigs:
            announce_exploration(self._run.info(), self._rig)
        if not self._virtual:
            return self._train(spec, self._rig.name if self._rig else None, watch)
        log.warning("No --rig was given, so this run uses the unpaced virtual rig, not hardware.")
        with rehearsal_rig(self._run.virtual_rig_folder, spec) as rig:
            return self._train(spec, rig, watch)

    def _train(self, spec: RunSpec, rig: str | None, watch: Watch | None) -> Status:
        run = self._run
        run.pause_file.unlink(missing_ok=True)
        # The minions set up their plants while this process imports RLlib.
        with ExitStack() as afterwards, self._fleet, self._own_minions(rig) as minions:
            from xilrl.master.trainer import Trainer

            afterwards.enter_context(reported(run))  # The last report is written once the minions are free.
            afterwards.callback(self._book_the_rest)

            def attend(status: Status) -> None:
                minions.supervise(status.progress.cycle)
                for minion in () if self._launch.listen else status.minions:
                    _require_same_rig(run, status.rig, minion.rig)
                if watch:
                    watch(status)

            return Trainer(run, spec.config, spec.schedule, self._fleet, attend, lambda: cloned_reference(spec)).train()

    def _own_minions(self, rig: str | None) -> OwnMinions[Any]:
        wanted, folder = self._launch.minions, self._run.minion_folder
        if self._cluster:
            count = wanted or min(max(self._cluster.cpus, 1), MAX_LOCAL_MINIONS)
            if count > self._cluster.cpus:
                log.warning(
                    "The cluster has %d CPUs for %d minions. The rest wait for more.", self._cluster.cpus, count
                )
            return self._cluster.minions(self._invite("ray", count), folder)
        count = 0 if self._launch.listen else 1 if rig else wanted or min(os.cpu_count() or 1, 8)
        return LocalMinions(self._invite("local", count), None if rig else self._own_plant, folder, rig, self._grace_s)

    def _invite(self, family: str, count: int) -> list[Ticket]:
        tickets = []
        for number in range(1, count + 1):
            self._guests, ticket = self._guests.invite(f"{family}-{number}", self._fleet.address)
            tickets.append(ticket)
        return tickets


def _identity(rig: str, task: Task) -> RigIdentity | None:
    """None while the rig is unavailable. Its minion then tells, before it gets a job."""
    with suppress(RigUnavailableError), closing(open_bridge(rig, task)) as bridge:
        return bridge.identity
    return None


def _require_same_rig(run: Run, pinned: RigIdentity | None, offered: RigIdentity | None) -> None:
    if pinned and offered and offered != pinned:
        raise XilrlError(
            f"{run.folder} was trained on {pinned}, and this is {offered}. Scores of two rigs do not compare: "
            f"resume with the --rig that it had, or start a new stage with `--from {run.folder}`"
        )


def _check_local(config: Config, launch: Launch) -> None:
    if launch.minions is not None and not 1 <= launch.minions <= MAX_LOCAL_MINIONS:
        raise XilrlError(f"--minions must be between 1 and {MAX_LOCAL_MINIONS}, not {launch.minions}")
    if config.plant.name is None:
        raise XilrlError("training on this machine needs plant.name. For a plant on other PCs, use `xilrl master`")
    if (stage := find_plant(config.plant.name).stage) != config.stage:
        raise XilrlError(
            f'the config has stage = "{config.stage}", but {config.plant.name} is a {stage} plant: '
            f'set stage = "{stage}", or name a {config.stage} plant'
        )


def _check_rig(spec: RunSpec, info: RunInfo) -> RigTerms | None:
    """None stands for the virtual rig, which is made to suit."""
    if spec.config.stage != "hil":
        raise XilrlError('--rig needs a config with stage = "hil"')
    if info.launch.minions not in (None, 1):
        raise XilrlError("a rig has one minion: leave out --minions, or use `xilrl master` for several rigs")
    if not info.launch.rig:
        return None
    rig = RigTerms.of(info.launch.rig, spec.config)
    rig.require_usable(spec, trained=info.trained)
    return rig
