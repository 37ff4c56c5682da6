"""Run folders of any length in no time: the drives are the real plant's, and the learning is made up."""

import uuid

import numpy as np

from tests.samples import random_policy
from xilrl.config.loading import load_config
from xilrl.launch.plant import opened_plant
from xilrl.launch.spec import resolve
from xilrl.minion.rollout import run_job
from xilrl.protocol.timing import RigTime
from xilrl.runs.checkpoint import Checkpoint, Progress
from xilrl.runs.drives import DriveStore
from xilrl.runs.folder import Launch, Run, RunInfo
from xilrl.runs.history import History, find_checkpoint
from xilrl.runs.lineage import bequest
from xilrl.runs.metrics import append_row, validation_cells
from xilrl.runs.score import Score
from xilrl.runs.status import Status
from xilrl.runs.view import view_files

RIG_CYCLE = RigTime(training_s=900, validation_s=360, reset_s=180, waiting_s=360)
"""Half an hour."""


def made_up_run(folder, source, overrides=None, *, cycles=10, share=0.9, parent=None, rig=None, policy=None):
    """The last agent is the best. Its metrics and reward terms are `share` of the reference's."""
    config, signature, schedule, view = resolve(load_config(source, overrides))
    run, factors = Run(folder), signature.reward_factors(config.reward)
    policy = policy or random_policy(signature, config.algorithm.hidden, activation=config.algorithm.activation)
    origin, inherited = find_checkpoint(parent) if parent else (None, None)
    lineage = parent and f"{origin.folder}@{inherited.progress.cycle}"
    info = RunInfo(id=uuid.uuid4().hex[:12], signature=signature, parent=lineage, launch=Launch())
    folder.mkdir(parents=True)
    run.create(info, config, view_files(view) | (bequest(origin, inherited) if parent else {}), inherited)
    with opened_plant(config) as plant:
        for cycle, controller in ((cycles, policy), (None, None)):
            jobs = schedule.validation_jobs(controller, 0)
            episodes = [run_job(plant, job) for job in jobs]
            DriveStore(run.drive_folder).keep(cycle, jobs, episodes)
    reference, rng = Score.of(episodes, factors, signature).replace(rig=rig), np.random.default_rng(config.seed)

    def score(cycle):
        scale = share + 0.5 * (1 - cycle / cycles) ** 4 * rng.uniform(0.8, 1.2)
        metrics = {name: value * scale for name, value in reference.metrics.items()}
        terms = tuple(term * scale for term in reference.terms)
        return reference.replace(mean_return=reference.mean_return * scale, metrics=metrics, terms=terms)

    progress = Progress(reference=reference, rig_time=RigTime() if config.stage == "hil" else None)
    _save(run, progress, policy, score(0) if parent else None)
    for cycle in range(1, cycles + 1):
        latest, rig_time = score(cycle), progress.rig_time and progress.rig_time + RIG_CYCLE
        progress = progress.replace(
            cycle=cycle, steps=100 * cycle, plant_s=1440 * cycle, wall_s=cycle, rig_time=rig_time
        )
        row = {name: getattr(progress, name) for name in ("cycle", "steps", "wall_s", "plant_s")}
        row |= {f"rig_{purpose}": seconds for purpose, seconds in rig_time or ()}
        row |= validation_cells(latest if cycle % 5 == 0 else None, signature, factors)
        parts = {
            f"return_{term.name}": part for term, part in zip(signature.rewards, latest.terms * factors, strict=True)
        }
        row |= {"train_return": latest.mean_return, "entropy": 1 - cycle / cycles, **parts}
        append_row(run.metrics_file, row | {"episodes": 4, "failures": int(cycle == 2), "corrected_share": 0.1 / cycle})
    _save(run, progress := progress.replace(best=latest, best_cycle=cycles), policy, latest)
    run.write_status(Status(state="finished", progress=progress))
    return folder


def _save(run, progress, policy, validation):
    History(run).add(
        Checkpoint(progress=progress, policy=policy, validation=validation, algorithm="ppo", learner={}), 1
    )
