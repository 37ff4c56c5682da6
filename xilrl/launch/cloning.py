"""From a controller's recordings to a run folder with its clone."""

from collections.abc import Sequence

from xilrl.launch.new_run import NewRun, new_run_id
from xilrl.launch.spec import RunSpec
from xilrl.launch.teacher import Teacher
from xilrl.learning.examples import examples_of, implausible_inputs, joined, within_range
from xilrl.learning.holdout import ActionError, action_errors, split
from xilrl.learning.ranges import lacks_ranges, with_measured_ranges
from xilrl.measurements.recordings.recording import Recording
from xilrl.policies.coverage import Coverage
from xilrl.protocol.policy import Policy
from xilrl.protocol.record import Record
from xilrl.runs.checkpoint import Checkpoint, Progress
from xilrl.runs.folder import Launch, Run, RunInfo
from xilrl.runs.history import History
from xilrl.runs.score import Comparison
from xilrl.runs.status import Status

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


def clone(spec: RunSpec, recordings: Sequence[Recording], teacher: Teacher | None) -> tuple[Policy, CloneReport]:
    config, signature, settings = spec.config, spec.signature, spec.config.pretrain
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


def store_clone(
    run: Run, spec: RunSpec, policy: Policy, recordings: Sequence[Recording], report: CloneReport, wall_s: float
) -> None:
    met = Coverage().including(policy.signature, (one for recording in recordings for one in recording.episodes))
    scores = report.comparison or Comparison()
    progress = Progress(wall_s=wall_s, reference=scores.reference)
    if scores.agent is None or scores.agent.beats(None):
        progress = progress.replace(best_cycle=0, best=scores.agent)
    checkpoint = Checkpoint(
        progress=progress, policy=policy, validation=scores.agent, algorithm="clone", learner={}, coverage=met
    )
    info = RunInfo(id=new_run_id(), signature=policy.signature, launch=Launch())
    with run.locked():
        NewRun(spec, info, {REPORT_FILE: report.model_dump_json(indent=1).encode()}).create(run)
        History(run).add(checkpoint, spec.config.checkpoints.every)
        run.write_status(Status(state="finished", activity="cloned a controller", progress=progress, share_done=1.0))
