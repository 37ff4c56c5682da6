"""Carrying out the master's orders on a plant."""

import logging
import traceback
import uuid

from xilrl.errors import XilrlError
from xilrl.minion.conversation import Answer, Order, Ready
from xilrl.minion.rollout import run_job, warm_up
from xilrl.minion.spool import Spool
from xilrl.plants.catalogue import BUILT_IN_PLANTS, PlantMaker, find_plant
from xilrl.plants.plant import Plant
from xilrl.protocol.job import Task
from xilrl.protocol.messages import MAX_MESSAGE_BYTES, Assignment, Failure, Result, encode

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, own_plant: PlantMaker | None, spool: Spool) -> None:
        self._own_plant, self._spool = own_plant, spool
        self._plant: Plant | None = None

    def carry_out(self, order: Order) -> Ready | Answer:
        job = order.job.id if isinstance(order, Assignment) else None
        if isinstance(order, Task) and not self._own_plant and order.plant not in BUILT_IN_PLANTS:
            raise XilrlError("the master's run needs a plant that is not built in: start the minion with --plant")
        try:
            return self._set_up(order) if isinstance(order, Task) else self._run(order)
        except (Exception, SystemExit):  # Whatever a user's plant raises is the master's to judge.
            report = traceback.format_exc()[-20_000:]
            log.warning("The plant failed:\n%s", report)
            return Answer(job, encode(Failure(job=job, traceback=report)))

    def close(self) -> None:
        plant, self._plant = self._plant, None
        if plant:
            plant.close()

    def _set_up(self, task: Task) -> Ready:
        self.close()
        self._plant = plant = (self._own_plant or find_plant(str(task.plant)))(task.parameters)
        warm_up(plant)
        log.info("Ready for run %s.", task.run)
        return Ready(task.run, plant.signature, plant.has_reference)

    def _run(self, assignment: Assignment) -> Answer:
        if self._plant is None:
            raise XilrlError("a job arrived before the plant was set up")
        job = assignment.job
        episode = run_job(self._plant, job)
        result = Result(
            id=uuid.uuid4().hex,
            job=job.id,
            policy_hash=job.policy.hash if job.policy else None,
            spooled=episode.wall_s >= assignment.spool_after_s,
            episode=episode,
        )
        message = encode(result)
        if len(message) > MAX_MESSAGE_BYTES:
            raise XilrlError(f"the episode is larger than {MAX_MESSAGE_BYTES // 2**20} MB: make episodes shorter")
        if result.spooled:
            self._spool.put(result.id, job.id, message)
            log.info("Job %s: %d steps, %s.", job.id, episode.steps, episode.ending)
        return Answer(job.id, message)
