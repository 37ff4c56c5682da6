"""Checking a new run, and working out all that its folder starts with."""

import os
import shutil
import uuid
from pathlib import Path
from typing import NamedTuple

from xilrl.config.loading import Overrides
from xilrl.config.schema import Config
from xilrl.errors import XilrlError, suggest
from xilrl.protocol.signature import Signature
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.folder import Launch, RunInfo
from xilrl.runs.history import find_checkpoint
from xilrl.runs.schedule import Schedule
from xilrl.workflows.experiment import fingerprint_of, plan_schedule, resolve, with_own_cycles
from xilrl.workflows.exploration import plan_exploration
from xilrl.workflows.rigs import hardware_of
from xilrl.workflows.transfer import plan_transfer

_UPDATES_THAT_REPAY_COMPILING = 60_000


class Blueprint(NamedTuple):
    """What `Run.create` needs."""

    info: RunInfo
    config: Config
    files: dict[str, bytes]
    parent: Checkpoint | None


def prepare(config: Config, overrides: Overrides, launch: Launch, source: str | Path | None) -> Blueprint:
    """Check a new run, which starts from the checkpoint `source`, without writing anything.

    `overrides` are those that `config` already has. They tell what the user has asked for expressly.
    """
    origin, parent = find_checkpoint(source) if source else (None, None)
    config, signature = resolve(config, parent)
    _check_twin(config, signature)
    _check_budget(config, schedule := plan_schedule(config, signature, "check"), transferred=parent is not None)
    if config.stage == "hil" and not (launch.listen or launch.rig):
        launch = launch.replace(rig=hardware_of(config))
    info = RunInfo(id=uuid.uuid4().hex[:12], signature=signature, launch=launch, fingerprint=first_fingerprint(config))
    files: dict[str, bytes] = {}
    if origin and parent:
        info = info.replace(parent=f"{origin.folder.absolute()}@{parent.progress.cycle}", trained=parent.trained)
        parent, inheritance, files = plan_transfer(origin, parent, config, signature, overrides)
        info = info.replace(inheritance=inheritance, explore=plan_exploration(config, parent.policy, schedule))
    config, cycles = with_own_cycles(_with_compile_choice(config))
    return Blueprint(info, config, files | cycles, parent)


def first_fingerprint(config: Config) -> str | None:
    """Each rig may have a class of its own, so in a HiL stage the one that validates tells."""
    return fingerprint_of(config.plant.name, "mil") if config.stage == "mil" else None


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
    return config.replace(algorithm=algorithm.replace(compile=wanted and has_compiler()))


def has_compiler() -> bool:
    return shutil.which(os.environ.get("CXX", "g++")) is not None
