"""The processes of a run: its master and, unless it waits for invited ones, its minions and perhaps a virtual rig."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any

from xilrl.config.schema import Config
from xilrl.errors import RigUnavailableError, XilrlError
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
from xilrl.runs.episodes import EpisodeStore
from xilrl.runs.folder import Launch, Run, RunInfo
from xilrl.runs.status import Status
from xilrl.sweeps.cluster.connection import Cluster, joined
from xilrl.sweeps.cluster.working_directory import WorkingDirectory, name_on_node
from xilrl.workflows.experiment import plan_schedule
from xilrl.workflows.exploration import announce_exploration
from xilrl.workflows.reporting import reported
from xilrl.workflows.rigs import rehearsal_rig, require_passed, require_usable

log = logging.getLogger(__name__)

Watch = Callable[[Status], None]
"""Is called several times a second with the run's status."""

MAX_LOCAL_MINIONS = 256


class Crew:
    """The listening fleet and, for a local run, the tickets of its own minions."""

    def __init__(self, stack: ExitStack, run: Run, config: Config, info: RunInfo) -> None:
        require_master_extra()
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
        self._rig = None if info.launch.listen else info.launch.rig
        if info.launch.listen:
            guests = KeyFolder(info.launch.keys).guests
        else:
            if self._rig or self._virtual:
                _check_rig(config, info)
                if self._rig and info.rig:
                    _require_same_rig(run, info.rig, _identity(self._rig, task))
            else:
                _check_local(config, info.launch)
            guests = self._own_guests
        self._cluster = self._join(stack, info.launch.ray) if info.launch.ray else None
        address = info.launch.listen or f"{self._cluster.host if self._cluster else '127.0.0.1'}:0"
        fleet = config.fleet.replace(spool_after_s=0.0) if config.uses_twin else config.fleet  # It needs all episodes.
        store = EpisodeStore(run.episode_folder)
        validator = store.first_validator() if self._on_rigs and not info.rig else None
        pins = Pins(info.fingerprint, info.rig, validator if validator in guests().invited else None)
        self._fleet = Fleet(address, guests, task, fleet, store, pins, self._keep)
        stack.callback(self._fleet.close)

    def _join(self, stack: ExitStack, address: str) -> Cluster:
        directory = WorkingDirectory.of(self._own_plant) if self._own_plant else None
        self._own_plant = self._own_plant and name_on_node(self._own_plant)
        return stack.enter_context(joined(address, directory))

    def _own_guests(self) -> Guests:
        return self._guests

    def _keep(self, pins: Pins) -> None:
        self._run.write_info(self._run.info().replace(fingerprint=pins.fingerprint, rig=pins.rig))

    def _book_the_rest(self) -> None:
        """A rig that is stopped in an episode tells its last seconds only as its minion ends."""
        if self._on_rigs:
            status = self._run.status()
            self._run.write_status(status.replace(progress=status.progress.booked(self._fleet.usage())))

    def train(self, watch: Watch | None) -> Status:
        if self._on_rigs:
            announce_exploration(self._run.info(), self._rig, self._run.config())
        if not self._virtual:
            return self._train(self._rig, watch)
        log.warning("No --rig was given, so this run uses the unpaced virtual rig, not hardware.")
        with rehearsal_rig(self._run.virtual_rig_folder, self._run.config(), self._run.info().signature) as rig:
            require_passed(rig)
            return self._train(str(rig.absolute()), watch)

    def _train(self, rig: str | None, watch: Watch | None) -> Status:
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

            config, info = run.config(), run.info()  # With the run's own copies of drive cycles, as on any resume.
            return Trainer(run, config, plan_schedule(config, info.signature, info.id), self._fleet, attend).train()

    def _own_minions(self, rig: str | None) -> OwnMinions[Any]:
        wanted, folder = self._launch.minions, self._run.minion_folder
        if self._cluster:
            from xilrl.sweeps.cluster.minions import ClusterMinions

            count = wanted or min(max(self._cluster.cpus, 1), MAX_LOCAL_MINIONS)
            if count > self._cluster.cpus:
                log.warning(
                    "The cluster has %d CPUs for %d minions. The rest wait for more.", self._cluster.cpus, count
                )
            return ClusterMinions(self._invite("ray", count), self._own_plant, folder)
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
        remedy = "give --rig RIG.toml" if config.stage == "hil" else f'set stage = "{stage}"'
        raise XilrlError(
            f'the config has stage = "{config.stage}", but {config.plant.name} is a {stage} plant: '
            f"{remedy}, or name a {config.stage} plant"
        )


def _check_rig(config: Config, info: RunInfo) -> None:
    if config.stage != "hil":
        raise XilrlError('--rig needs a config with stage = "hil"')
    if info.launch.minions not in (None, 1):
        raise XilrlError("a rig has one minion: leave out --minions, or use `xilrl master` for several rigs")
    if info.launch.rig:
        require_usable(info.launch.rig, config, info.signature, trained=info.trained)
