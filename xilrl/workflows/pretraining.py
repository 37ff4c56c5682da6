"""Cloning a controller, to start training from it."""

import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from xilrl.config.loading import Overrides, load_config
from xilrl.config.schema import Config
from xilrl.errors import XilrlError
from xilrl.learning.ranges import lacks_ranges, with_measured_ranges
from xilrl.master.extra import require_master_extra
from xilrl.plants.catalogue import find_plant, users_code
from xilrl.plants.plant import Plant
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Record
from xilrl.protocol.signature import Signature
from xilrl.recordings.examples import examples_of, implausible_inputs, joined, within_range
from xilrl.recordings.holdout import ActionError, action_errors, split
from xilrl.recordings.recording import Recording
from xilrl.recordings.reference import record_reference
from xilrl.runs.checkpoint import Checkpoint, Progress
from xilrl.runs.folder import Launch, Run, RunInfo
from xilrl.runs.history import History
from xilrl.runs.schedule import Schedule
from xilrl.runs.score import Comparison
from xilrl.runs.status import Status
from xilrl.workflows.bench import Bench
from xilrl.workflows.experiment import opened_plant, plan_schedule, resolve, with_own_cycles
from xilrl.workflows.recorded_data import Data, read_recordings

REPORT_FILE = "pretraining.json"


class CloneReport(Record):
    recordings: int
    episodes: int
    fitted_steps: int
    correction_steps: int
    """Fitted too: the reference's advice while the clone drove."""
    held_out_steps: int
    held_out: list[str]
    errors: list[ActionError]
    notes: list[str]
    """What was done to the data, and what looks wrong with it."""
    comparison: Comparison | None = None
    """The clone and the reference in closed loop. None without a simulated plant."""


def pretrain(
    config: str | Path,
    out: str | Path,
    *,
    data: Data | None = None,
    overrides: Overrides | None = None,
) -> CloneReport:
    """Clone the controller in `data`, which names files and folders, or without it the plant's reference."""
    started, run = time.monotonic(), Run(out)
    run.check_vacant()
    require_master_extra()
    settings, signature = resolve(load_config(config, overrides))
    schedule = plan_schedule(settings, signature, "pretraining")
    with ExitStack() as stack:
        simulated = settings.plant.name and find_plant(settings.plant.name).stage == "mil"
        plant = stack.enter_context(opened_plant(settings)) if simulated else None
        if data is None:
            teacher = _Teacher(plant, schedule)
            policy, report = _clone(settings, signature, teacher.record(None, settings.pretrain.steps), teacher)
        else:
            recordings, notes = read_recordings(data, signature, settings.pretrain)
            policy, report = _clone(settings, signature, recordings, None)
            report = report.replace(notes=notes + report.notes)
        if plant:
            report = report.replace(comparison=Bench.of(plant, settings).compare(policy).replace(cycle=0))
    _store(run, settings, policy, report, time.monotonic() - started)
    return report


class _Teacher:
    """The plant's reference controller on the config's training episodes."""

    def __init__(self, plant: Plant | None, schedule: Schedule) -> None:
        if plant is None or not plant.has_reference:
            raise XilrlError("the config has no simulated plant with a reference controller to clone: give --data")
        # Repeats of a segment would stand on both sides of the hold-out.
        self._plant, self._schedule, self._episodes = plant, schedule._replace(repeats=1), 0

    def record(self, driver: Policy | None, steps: int) -> list[Recording]:
        recordings, longest = [], self._schedule.episode_steps
        while steps > 0:
            job = self._schedule.training_job(driver, 0, self._episodes, longest)
            self._episodes += 1
            with users_code("the plant failed"):
                recordings.append(record_reference(self._plant, job))
            steps -= recordings[-1].steps
        return recordings


def _clone(
    config: Config, signature: Signature, recordings: Sequence[Recording], teacher: _Teacher | None
) -> tuple[Policy, CloneReport]:
    settings = config.pretrain
    episodes = [episode for recording in recordings for episode in recording.episodes]
    if lacks_ranges(signature):
        signature = with_measured_ranges(signature, episodes)
    examples, notes = within_range(recordings, signature, settings.outside_range)
    parts = split([recording.name for recording in recordings], examples, settings.held_out, config.seed)
    from xilrl.learning.cloning import Cloner  # Only now, so that a mistake does not wait for torch.

    cloner = Cloner(config, signature, parts.fitted.inputs)
    fitted, choosing = parts.fitted, parts.choosing
    if teacher and settings.corrections:
        # Half of the updates are left for the last fit, which has all the examples.
        for _ in range(settings.corrections):
            cloner.fit(fitted, choosing, max(cloner.updates // (2 * settings.corrections), 1))
            corrections = teacher.record(cloner.policy(), settings.steps // settings.corrections)
            fitted = joined([fitted, *(examples_of(recording, signature) for recording in corrections)])
        cloner.fit(fitted, choosing, max(cloner.updates // 2, 1))
    else:
        cloner.fit(fitted, choosing, cloner.updates)
    return cloner.policy(), CloneReport(
        recordings=len(recordings),
        episodes=len(episodes),
        fitted_steps=parts.fitted.steps,
        correction_steps=fitted.steps - parts.fitted.steps,
        held_out_steps=parts.held_out.steps,
        held_out=parts.held_out_names,
        errors=action_errors(parts, cloner.shares(parts.held_out.inputs), signature),
        notes=notes if teacher else notes + implausible_inputs(joined(examples), signature),
    )


def _store(run: Run, config: Config, policy: Policy, report: CloneReport, wall_s: float) -> None:
    scores = report.comparison or Comparison()
    progress = Progress(wall_s=wall_s, reference=scores.reference)
    if scores.agent is None or scores.agent.beats(None):
        progress = progress.replace(best_cycle=0, best=scores.agent)
    checkpoint = Checkpoint(progress=progress, policy=policy, validation=scores.agent, algorithm="clone", learner={})
    config, files = with_own_cycles(config)
    files[REPORT_FILE] = report.model_dump_json(indent=1).encode()
    with run.locked():
        run.create(RunInfo(id=uuid.uuid4().hex[:12], signature=policy.signature, launch=Launch()), config, files, None)
        History(run).add(checkpoint, config.checkpoints.every)
        run.write_status(Status(state="finished", activity="cloned a controller", progress=progress, share_done=1.0))
