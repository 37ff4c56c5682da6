"""Carrying out the master's orders on a plant."""

import logging
import traceback
import uuid
from collections.abc import Callable

from xilrl.errors import RigStoppedError, XilrlError
from xilrl.minion.conversation import Answer, Order, Ready
from xilrl.minion.rigs.bridge import Bridge
from xilrl.minion.rollout import run_job, warm_up
from xilrl.minion.spool import Spool
from xilrl.plants.catalogue import BUILT_IN_PLANTS, PlantMaker, find_plant
from xilrl.plants.plant import Plant
from xilrl.protocol.job import Task
from xilrl.protocol.messages import MAX_MESSAGE_BYTES, Assignment, Failure, Result, encode

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, own_plant: PlantMaker | None, spool: Spool, rig: Callable[[Task], Bridge] | None = None) -> None:
        self._own_plant, self._spool, self._rig = own_plant, spool, rig
        self._plant: Plant | Bridge | None = None

    def carry_out(self, order: Order) -> Ready | Answer:
        job = order.job.id if isinstance(order, Assignment) else None
        if isinstance(order, Task) and not (self._own_plant or self._rig) and order.plant not in BUILT_IN_PLANTS:
            raise XilrlError("the master's run needs a plant that is not built in: start the minion with --plant")
        try:
            return self._set_up(order) if isinstance(order, Task) else self._run(order)
        except RigStoppedError:
            raise
        except (Exception, SystemExit) as error:  # Whatever a user's plant raises is the master's to judge.
            report = (str(error) if self._rig and isinstance(error, XilrlError) else traceback.format_exc())[-20_000:]
            log.warning("The plant failed:\n%s", report)
            return Answer(job, encode(Failure(job=job, traceback=report)))

    def close(self) -> None:
        plant, self._plant = self._plant, None
        if plant:
            plant.close()

    def _set_up(self, task: Task) -> Ready:
        self.close()
        if self._rig:
            self._plant = self._rig(task)
        else:
            self._plant = (self._own_plant or find_plant(str(task.plant)))(task.parameters)
            warm_up(self._plant)
        log.info("Ready for run %s.", task.run)
        return Ready(task.run, self._plant.signature, self._plant.has_reference)

    def _run(self, assignment: Assignment) -> Answer:
        if self._plant is None:
            raise XilrlError("a job arrived before the plant was set up")
        job = assignment.job
        episode = self._plant.run(job) if isinstance(self._plant, Bridge) else run_job(self._plant, job)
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
            log.info("Job %s: %d steps, %s. %s", job.id, episode.steps, episode.ending, episode.cause)
        return Answer(job.id, message)
