"""Checking a new run, and working out all that its folder starts with."""

import os
import shutil
import uuid
from pathlib import Path
from typing import NamedTuple

from xilrl.config.loading import Overrides
from xilrl.config.schema import Config
from xilrl.errors import XilrlError, suggest
from xilrl.launch.autotuning import autotuned, inherited
from xilrl.launch.exploration import plan_exploration
from xilrl.launch.figures import require_figures
from xilrl.launch.plant import first_fingerprint, hardware_of
from xilrl.launch.spec import RunSpec, resolved
from xilrl.launch.transfer import plan_transfer
from xilrl.master.schedule import Schedule
from xilrl.plants.cycles.library import BUILT_IN_CYCLES, cycle_as_csv
from xilrl.protocol.signature import Signature
from xilrl.runs.checkpoint import Checkpoint
from xilrl.runs.folder import Launch, Run, RunInfo
from xilrl.runs.history import find_checkpoint
from xilrl.runs.view import stored_view, view_files

_UPDATES_THAT_REPAY_COMPILING = 60_000


class NewRun(NamedTuple):
    spec: RunSpec
    info: RunInfo
    files: dict[str, bytes]
    """By their path in the run's folder."""
    parent: Checkpoint | None = None

    def create(self, run: Run) -> None:
        config, cycles = _with_own_cycles(self.spec)
        run.create(self.info, config, self.files | cycles | view_files(self.spec.view), self.parent)


def prepare(config: Config, overrides: Overrides, launch: Launch, source: str | Path | None) -> NewRun:
    """Check a new run, which starts from the checkpoint `source`, without writing anything.

    `overrides` are those that `config` already has. They tell what the user has asked for expressly.
    """
    origin, parent = find_checkpoint(source) if source else (None, None)
    if origin:
        config = inherited(_with_ranges_of(parents := origin.config(), config), parents)
    with resolved(config, parent) as (spec, model):
        _check_actions(spec.config, spec.signature)
        _check_twin(spec.config, spec.signature)
        if model and config.stage == "mil":  # A rig has metrics and a controller of its own.
            require_figures(spec, model, config.requirements)
        spec, probed_steps = (spec, 0) if parent else autotuned(spec, model)
        asked = spec.config  # It still knows which keys the user has set.
        spec = spec._replace(config=_with_compile_choice(asked))
        _check_budget(spec.config, spec.schedule, transferred=parent is not None)
        if config.stage == "hil" and not (launch.listen or launch.rig):
            launch = launch.replace(rig=hardware_of(config))
        info = RunInfo(id=new_run_id(), signature=spec.signature, launch=launch, fingerprint=first_fingerprint(config))
        if not (origin and parent):
            return NewRun(spec, info.replace(probed_steps=probed_steps), {})
        start, inheritance, files = plan_transfer(origin, parent, asked, spec.signature, overrides)
        info = info.replace(
            parent=f"{origin.folder.absolute()}@{parent.progress.cycle}",
            trained=parent.trained,
            inheritance=inheritance,
            explore=plan_exploration(spec, model, start.policy),
        )
        return NewRun(spec._replace(view=spec.view or stored_view(origin)), info, files, start)


def new_run_id() -> str:
    return uuid.uuid4().hex[:12]


def _with_ranges_of(parent: Config, config: Config) -> Config:
    """A rig is never varied, but its agent is verified on the model, and for all that its parent was."""
    if config.stage != "hil" or config.plant.name != parent.plant.name or "vary" in config.model_fields_set:
        return config
    return config.replace(vary=parent.vary)


def _check_actions(config: Config, signature: Signature) -> None:
    if config.algorithm.name != "ppo" and (
        discrete := [action.name for action in signature.actions if action.discrete]
    ):
        raise XilrlError(
            f"{config.algorithm.name} needs continuous actions, and '{discrete[0]}' is discrete: "
            'set algorithm.name = "ppo"'
        )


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


def _with_own_cycles(spec: RunSpec) -> tuple[Config, dict[str, bytes]]:
    """A config that names copies of the user's cycle files, and those copies by their path in a run folder."""
    config, schedule = spec.config, spec.schedule
    training, validation = config.episodes.drive_cycles or [], config.validation.drive_cycles or []
    drives = dict(zip(training + validation, [*schedule.training_drives, *schedule.validation_drives], strict=False))
    own = (name for name in drives if name.lower() not in BUILT_IN_CYCLES)
    copies = {name: f"drive-cycles/{number}-{Path(name).stem}.csv" for number, name in enumerate(own, 1)}
    config = config.replace(
        episodes=config.episodes.replace(drive_cycles=[copies.get(name, name) for name in training], speed_unit=None),
        validation=config.validation.replace(drive_cycles=[copies.get(name, name) for name in validation]),
    )
    return config, {copy: cycle_as_csv(drives[name]) for name, copy in copies.items()}


def has_compiler() -> bool:
    return shutil.which(os.environ.get("CXX", "g++")) is not None
