"""Recording a plant's reference controller, for a clone to learn from."""

import numpy as np

from xilrl.errors import XilrlError
from xilrl.master.schedule import Schedule
from xilrl.measurements.recordings.recording import Recording, recorded_episode
from xilrl.plants.catalogue import users_code
from xilrl.plants.handover import present_action
from xilrl.plants.plant import Plant
from xilrl.plants.values import checked
from xilrl.policies.controller import act, plan_controller, plan_decisions
from xilrl.protocol.job import Job
from xilrl.protocol.policy import Policy


class Teacher:
    """The plant's reference controller on the config's training episodes."""

    def __init__(self, plant: Plant | None, schedule: Schedule) -> None:
        if plant is None or not plant.has_reference:
            raise XilrlError("the config has no simulated plant with a reference controller to clone: give --data")
        # Repeats of a segment would stand on both sides of the hold-out.
        self._plant, self._schedule, self._episodes = plant, schedule._replace(repeats=1, paired=False), 0

    def record(self, driver: Policy | None, steps: int) -> list[Recording]:
        recordings, longest = [], self._schedule.episode_steps
        while steps > 0:
            job = self._schedule.training_job(driver, 0, self._episodes, longest)
            self._episodes += 1
            with users_code("the plant failed"):
                recordings.append(record_reference(self._plant, job))
            steps -= recordings[-1].steps
        return recordings


def record_reference(plant: Plant, job: Job) -> Recording:
    """What the reference does at each step, within the limits. Where the job has a policy, that one drives.

    A clone strays into states that the reference never visits. With the clone driving, the recording tells it
    the way back (DAgger: Ross, Gordon and Bagnell, 2011).
    """
    signature = plant.signature
    no_noise = np.zeros((job.max_steps, len(signature.actions)))
    teacher, advice = plan_controller(signature, None), plan_decisions(None, no_noise)
    driver, decisions = teacher, advice
    if job.policy:
        driver, decisions = plan_controller(job.policy.signature, job.policy), plan_decisions(job.policy, no_noise)
    measured = np.zeros((job.max_steps, len(signature.measured)))
    observations = plant.reset(job.scenario)
    for step in range(job.max_steps):
        measured[step] = checked(observations, signature.measured, "observation")
        advice.wanted[step] = checked(plant.reference(), signature.actions, "action")
        if step == 0:
            driver.action[:] = present = present_action(plant, advice.wanted[0])
        teacher.action[:] = driver.action  # Rate limits count from what the plant was really given.
        act(teacher, measured[step], advice, step)
        if job.policy:
            act(driver, measured[step], decisions, step)
        observations, _, ending, _ = plant.step(decisions.applied[step].copy())
        if ending:
            break
    episode = recorded_episode(measured[: step + 1], decisions.applied[: step + 1], signature.sample_time_s)
    drive = job.scenario.drive
    segment = f" on {drive.name} from {drive.offset_s:g} s" if drive else ""
    name = f"the reference{segment} with seed {job.scenario.seed}"
    return Recording(name, [episode.replace(present=present)], [advice.applied[: step + 1]])
