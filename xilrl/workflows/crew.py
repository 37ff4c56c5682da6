"""The processes of a run: its master and, on one machine, its minions and perhaps a virtual rig."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack

from xilrl.errors import XilrlError
from xilrl.master.fleet import Fleet
from xilrl.master.keys import Guests, KeyFolder
from xilrl.master.learners.learner import require_master_extra
from xilrl.minion.local import LocalMinions
from xilrl.plants.catalogue import BUILT_IN_PLANTS, find_plant
from xilrl.protocol.job import Task
from xilrl.protocol.messages import MalformedMessageError, Welcome, decode, encode
from xilrl.protocol.ticket import KeyPair
from xilrl.runs.config import Config
from xilrl.runs.episodes import EpisodeStore
from xilrl.runs.folder import Launch, Run, RunInfo
from xilrl.runs.status import Status
from xilrl.workflows.experiment import plan_schedule
from xilrl.workflows.reporting import reported
from xilrl.workflows.rigs import require_passed, require_usable, virtual_rig

log = logging.getLogger(__name__)

Watch = Callable[[Status], None]
"""Is called several times a second with the run's status."""

MAX_LOCAL_MINIONS = 256


class Crew:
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
            if self._rig or self._virtual:
                _check_rig(config, info)
            else:
                _check_local(config, info.launch)
            guests = self._own_guests
        store = EpisodeStore(run.episode_folder)
        self._fleet = Fleet(info.launch.listen or "127.0.0.1:0", guests, task, config.fleet, store)
        stack.callback(self._fleet.close)

    def _own_guests(self) -> Guests:
        return self._guests

    def train(self, watch: Watch | None) -> Status:
        with reported(self._run):
            return self._train_on_plant(watch)

    def _train_on_plant(self, watch: Watch | None) -> Status:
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
