"""Running one job on a plant."""

import logging
import math
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
from numpy.typing import NDArray

from xilrl.errors import XilrlError
from xilrl.minion.loop import closed_loop, compiled_loop
from xilrl.plants.compiled import ENDINGS, FAILED, INTERRUPTED, RUNNING, CompiledPlant, Simulation, columns
from xilrl.plants.handover import present_action
from xilrl.plants.plant import Plant, Values
from xilrl.plants.values import checked
from xilrl.policies.controller import Decisions, act, plan_controller, plan_decisions
from xilrl.policies.exploration import SMOOTHING, white_noise
from xilrl.policies.smoothing import shaped, smoothed
from xilrl.policies.terms import episode_of
from xilrl.protocol.episode import Episode
from xilrl.protocol.job import Job, Scenario
from xilrl.protocol.record import Floats
from xilrl.protocol.signature import Signature

log = logging.getLogger(__name__)


def run_job(plant: Plant, job: Job, explore: Floats | None = None, signature: Signature | None = None) -> Episode:
    """With `explore`, the policy explores as on a rig that has these limits.

    `signature` is the run's, so that an episode of the reference has the same columns as those of its policies.
    """
    signature = job.policy.signature if job.policy else signature or plant.signature
    asks_reference = job.policy is None or signature.is_residual
    if asks_reference and not plant.has_reference:
        raise XilrlError("this plant has no reference controller")
    source = plant if isinstance(plant, CompiledPlant) else _Interpreted(plant, asks_reference)
    loop = compiled_loop() if source is plant else closed_loop
    noise = white_noise(job.scenario, job.max_steps, len(signature.actions))
    decisions = plan_decisions(
        job.policy, shaped(noise, job.exploration) if explore is None else smoothed(noise, SMOOTHING)
    )

    started = time.perf_counter()
    with nullcontext() if source is plant else _global_generators(job.scenario.seed):
        kernel, memory, course, first_reading = source.simulation(job.scenario)
        readings = np.zeros((job.max_steps + 1, len(first_reading)))
        readings[0] = first_reading
        where = source.columns
        present = present_action(plant, first_reading[where.reference] if source is plant or asks_reference else None)
        controller = plan_controller(signature, job.policy, present, explore)
        controller.inputs.measured[:, 1] = measured = where.measured(signature)
        steps, status = loop(kernel, memory, course, readings, where.reference.start, controller, decisions)
    if status == INTERRUPTED:
        steps -= 1
    readings, decisions = readings[: steps + 1], Decisions(*(table[:steps] for table in decisions))
    traces = dict(zip(source.trace_names, readings[:, where.traces].T, strict=True))
    return episode_of(
        signature,
        readings[:, measured],
        readings[1:, where.rewards],
        decisions,
        present=present,
        ending=ENDINGS[status],
        cause=source.failure[-2000:] if status in (FAILED, INTERRUPTED) else "",
        metrics=plant_metrics(plant),
        traces=traces if job.traces else {},
        plant_s=steps * signature.sample_time_s,
        wall_s=time.perf_counter() - started,
    )


@contextmanager
def _global_generators(seed: int) -> Iterator[None]:
    """Many models draw from `np.random` or `random`. Seeded, they too give one episode for one seed."""
    numpys, pythons = np.random.get_state(), random.getstate()
    np.random.seed([seed, 6])
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(numpys)
        random.setstate(pythons)


def warm_up(plant: Plant) -> None:
    """Compile now, so that no job's time includes it."""
    if isinstance(plant, CompiledPlant):
        run_job(plant, Job(id="warm-up", policy=None, scenario=Scenario(), max_steps=1))
    else:
        warm_up_controller(plant.signature)


def warm_up_controller(signature: Signature) -> None:
    decisions = plan_decisions(None, np.zeros((1, len(signature.actions))))
    act(plan_controller(signature, None), np.zeros(len(signature.measured)), decisions, 0)


def plant_metrics(plant: Plant) -> dict[str, float]:
    """Metrics are only for show, so no fault in them may cost the episode. NaN is how plants say "none"."""
    try:
        return {str(name): float(value) for name, value in plant.metrics().items() if math.isfinite(value)}
    except Exception:
        log.warning("The plant's metrics failed, so this episode has none.", exc_info=True)
        return {}


class _Interpreted:
    """Gives a plant that is written in Python the face of a compiled one."""

    trace_names: tuple[str, ...] = ()
    failure = ""

    def __init__(self, plant: Plant, asks_reference: bool) -> None:
        self.columns = columns(plant.signature)
        self._plant = plant
        self._asks_reference, self._reference = asks_reference, np.zeros(len(plant.signature.actions))

    def simulation(self, scenario: Scenario) -> Simulation:
        reading = np.zeros(self.columns.traces.stop)
        self._read(self._plant.reset(scenario), reading)
        return Simulation(self._advance, np.zeros(0, np.uint8), np.zeros((0, 0)), reading)

    def _advance(self, memory: NDArray[np.uint8], course: Floats, action: Floats, reading: Floats) -> int:
        if not np.isfinite(action).all():
            raise XilrlError("the policy's action is not finite, so it was not applied")
        observations, rewards, ending, self.failure = self._plant.step(action.copy())
        if ending not in ENDINGS:
            raise XilrlError(f"the plant's step ended with {ending!r}, which is none of {ENDINGS}")
        status = ENDINGS.index(ending)
        if status != INTERRUPTED:
            reading[self.columns.rewards] = checked(rewards, self._plant.signature.plant_rewards, "reward")
            self._read(observations, reading, status)
        return status

    def _read(self, observations: Values, reading: Floats, status: int = RUNNING) -> None:
        signature = self._plant.signature
        reading[self.columns.observations] = checked(observations, signature.measured, "observation")
        if self._asks_reference and status == RUNNING:  # Once its plant has ended, its last output stays.
            self._reference[:] = checked(self._plant.reference(), signature.actions, "action")
        reading[self.columns.reference] = self._reference
